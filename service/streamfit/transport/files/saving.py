"""Model files and other results. None may destroy an input, or replace an earlier result before it is complete."""

import contextlib
import logging
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from streamfit.engine.models import Models
from streamfit.errors import UsageError
from streamfit.state import model_file

log = logging.getLogger(__name__)
_STDIN, _STDOUT, _STDERR = range(3)


def _identity(path: str | int) -> object:
    """The same for every name of a regular file, existing or not. None for a pipe or device, which holds nothing."""
    try:
        found = os.stat(path)
    except OSError:
        return os.path.realpath(path) if isinstance(path, str) else None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def is_standard_output(path: str | None) -> bool:
    """Also under a name such as /dev/stdout, unless it is a terminal or /dev/null, where nothing can be spoiled."""
    with contextlib.suppress(OSError):
        if path and os.path.samestat(found := os.stat(path), os.stat(_STDOUT)):
            return not stat.S_ISCHR(found.st_mode)
    return False


def check_apart(flag: str, path: str, others: dict[str, str]) -> None:
    """Refuse an output that is one of the files that these other flags name."""
    identity = _identity(_STDOUT if path == "-" else path)
    for other, its_path in others.items():
        if identity and identity == _identity(its_path):
            raise UsageError(f"{flag}: {path} is also the file of {other}, and would be overwritten.")


def check_outputs(inputs: list[str], outputs: dict[str, str | None], init: str | None = None) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy another file of the run."""
    taken = {_identity(_STDIN if path == "-" else path): "the input" for path in inputs}
    for flag, path in outputs.items():
        if not path:
            continue
        identity, real = _identity(_STDOUT if path == "-" else path), os.path.realpath(path)
        is_init = init and flag != "--save" and identity == _identity(init)  # --save may bring that model up to date
        if identity and (owner := "the --init model" if is_init else taken.get(identity)):
            raise UsageError(f"{flag}: {path} is also {owner}, and would be overwritten.")
        if path == "-":
            continue
        if os.path.isdir(path) or not (os.path.exists(path) or os.path.isdir(os.path.dirname(real))):
            raise UsageError(f"{flag}: {path} must be a file in a folder that exists.")
        if not os.access(path if os.path.exists(path) else os.path.dirname(real), os.W_OK):
            raise UsageError(f"{flag}: {path} is not writable.")
        taken[identity] = flag


@contextlib.contextmanager
def writing(path: str) -> Iterator[IO[bytes]]:
    """An earlier result is replaced only if the block succeeds. A link, pipe or device is written through."""
    identity, real = _identity(path), Path(os.path.realpath(path))
    is_stream = identity in (None, _identity(_STDOUT), _identity(_STDERR))  # such as /dev/stdout >> log
    if is_stream or not real.exists() or not real.stat().st_size:
        with open(path, "ab") as file:
            yield file
        return
    in_place = real.stat().st_nlink > 1 or not os.access(real.parent, os.W_OK)
    handle, partial = tempfile.mkstemp(".partial", f".{real.name[:100]}.", None if in_place else real.parent)
    try:
        with open(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(handle)
    except BaseException:
        if os.path.getsize(partial):
            log.warning("%s is as it was. What this run had written is in %s.", path, partial)
        else:
            os.unlink(partial)
        raise
    if in_place:
        shutil.copyfile(partial, real)
        os.unlink(partial)
    else:
        shutil.copymode(real, partial)
        os.replace(partial, real)


def load_models(path: str | os.PathLike[str]) -> Models:
    models = model_file.load(Path(path).read_bytes(), str(path))
    models.mark_stale()
    return models


def save_models(models: Models, path: str | os.PathLike[str]) -> None:
    content = model_file.dump(models)
    with writing(os.fspath(path)) as file:
        file.write(content)
