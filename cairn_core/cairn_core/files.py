"""Paths as users type them, and writing files that an interruption cannot leave half written."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cairn_core.errors import InputError


def typed_path(text: str) -> Path:
    """A shell leaves the tilde in `--out=~/scan` alone. Unlike `Path.expanduser`, this never raises."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def make_folder(folder: Path) -> None:
    """With its parents, and so that it is still there after a power cut."""
    missing = [path for path in (folder, *folder.absolute().parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for path in missing:
        sync(path.parent)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write to the path that this yields: the file appears whole or not at all, even if the power fails."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        make_folder(path.parent)
        partial.unlink(missing_ok=True)  # in somebody else's folder it might be a link to any file
        yield partial
        sync(partial)
        partial.replace(path)
        sync(path.parent)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose another place, or free some space."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def alone_in(folder: Path, refusal: str) -> Iterator[None]:
    """One process at a time. The lock ends with its process, however that ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(refusal) from None
        except OSError:
            pass  # network shares cannot lock a folder
        yield
    finally:
        os.close(descriptor)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # network shares cannot sync a folder
            raise
    finally:
        os.close(descriptor)
