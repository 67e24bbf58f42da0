"""The first release, taken from this repository's history."""

import io
import subprocess
import tarfile
import tempfile
from pathlib import Path

from streamfit.native.cache import cache_folder

from tests.support.kafka import ROOT

RELEASE = "b07efd0"


def unpack_release():
    """The environment in which a command runs that release. Raises CalledProcessError if the clone lacks it.

    It stays beside the compiled kernels, since that release compiles anew in each folder that it is run from.
    """
    if not (folder := Path(cache_folder(), f"release-{RELEASE}")).exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "service"], cwd=ROOT)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=folder.parent) as partial,
            tarfile.open(fileobj=io.BytesIO(archive)) as tar,
        ):
            tar.extractall(partial)
            Path(partial, "service").rename(folder)
    return {"PYTHONPATH": str(folder)}
