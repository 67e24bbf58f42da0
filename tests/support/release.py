"""The first release, taken from this repository's history."""

import io
import subprocess
import tarfile

from tests.support.kafka import ROOT

RELEASE = "b07efd0"


def unpack_release(folder):
    """The environment in which a command runs that release. Raises CalledProcessError if the clone lacks it."""
    archive = subprocess.check_output(["git", "archive", RELEASE, "service"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder)
    return {"PYTHONPATH": str(folder / "service")}
