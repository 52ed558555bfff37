"""Paths as users type them, and writing files that an interruption cannot leave half written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cairn_core.errors import InputError


def typed_path(text: str) -> Path:
    """A shell leaves the tilde in `--out=~/scan` alone. Unlike `Path.expanduser`, this never raises."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write to the path that this yields: the file appears whole or not at all."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose another place, or free some space."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()
