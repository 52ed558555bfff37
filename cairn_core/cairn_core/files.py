"""Writing files that an interruption cannot leave half written."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cairn_core.errors import InputError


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
            f"Cannot write {path}: {error.strerror}. Free some space or choose another place."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()
