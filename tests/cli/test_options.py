"""An option that takes one value never drops another in silence."""

import click
import pytest
from streamfit.cli.main import cli as group
from streamfit.errors import UsageError

from tests.support.kafka import free_port


def two_values(option):
    if option.is_flag:
        return option.opts[:1] + option.secondary_opts
    one, other = option.type.choices[:2] if isinstance(option.type, click.Choice) else ("1", "2")
    return [option.opts[0], one, f"{option.opts[0]}={other}"]


@pytest.mark.parametrize("name", group.commands)
def test_every_option_with_one_value_refuses_a_second(name):
    command = group.commands[name]
    options = [p for p in command.params if isinstance(p, click.Option) and not p.multiple]
    for option in (option for option in options if option.secondary_opts or not option.is_flag):
        with pytest.raises(UsageError, match=f"^{option.opts[0]} .*both"):
            command.make_context(name, two_values(option))


def test_the_same_value_may_be_repeated_and_a_flag_still_beats_the_environment(monkeypatch):
    monkeypatch.setenv("STREAMFIT_LABELS", "c")
    monkeypatch.setenv("STREAMFIT_NAME", "d e")
    values = group.commands["run"].make_context("run", ["y ~ x", "--labels", "a", "--labels", "a"]).params
    assert (values["labels"], values["name"]) == ("a", "d e")


def test_the_message_names_both_values(cli, tmp_path):
    said = cli("run", "y ~ x", "--labels", "a", "--labels", "b", status=2)
    assert "--labels takes one value, but is given both 'a' and 'b'." in said
    twice = "--client", "client.id=a", "--client", "client_id=b"
    assert "client_id is given twice" in cli("inspect", "--name", "a", *twice, status=2)
    (tmp_path / "twice.toml").write_text('half-life = "1h"\nhalf_life = "2h"\n')
    assert "sets half-life twice" in cli("run", "y ~ x", "--config", "twice.toml", status=2)


@pytest.mark.parametrize(
    "command",
    [
        "replay a.csv y~x --config kept --predictions ./kept",
        "compare a.csv y~x --config kept --plot kept",
        "merge a b --config kept --save kept",
        "inspect --name a --brokers 127.0.0.1:{port} --sasl-password-file kept --save kept",
    ],
)
def test_no_output_replaces_a_file_of_settings(cli, tmp_path, command):
    (tmp_path / "kept").write_text("# mine\n")
    assert "kept is also the file of --" in cli(*command.format(port=free_port()).split(), status=2)
    assert (tmp_path / "kept").read_text() == "# mine\n"
