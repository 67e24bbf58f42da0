"""The command line in this process, which is much quicker than a new one."""

import json
import sys

import pytest
from streamfit.cli.main import main


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in a scratch folder. Gives its output, parsed with --json; or for a failure, its message."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["streamfit", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, run.log = capsys.readouterr()
        assert stop.value.code == status, out + run.log
        return run.log if status else json.loads(out) if "--json" in arguments else out

    return run
