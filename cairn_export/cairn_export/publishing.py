"""Putting new files in place of older ones, without losing any that a user made or changed."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from cairn_core.errors import InputError
from cairn_core.files import alone_in, make_folder, replacing
from cairn_core.interrupts import undisturbed
from cairn_export.manifest import write_json

_STAGE = ".partial-export"


@contextmanager
def staging(out: Path) -> Iterator[Path]:
    """An empty folder inside `out` to write to. It goes at the end, or with the next run after a crash."""
    stage, new = out / _STAGE, not os.path.lexists(out)
    try:
        make_folder(out)
        with alone_in(out, f"Another cairn is writing to {out}. Wait for it to end."):
            shutil.rmtree(stage, ignore_errors=True)
            stage.mkdir()
            try:
                yield stage
            finally:
                shutil.rmtree(stage, ignore_errors=True)
                if new and not any(out.iterdir()):
                    out.rmdir()
    except OSError as error:
        raise InputError(
            f"Cannot write to {out}: {error.strerror}. Choose another folder, or free some space."
        ) from error


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digests(folder: Path) -> dict[str, str]:
    return {
        str(path.relative_to(folder)): digest(path) for path in sorted(folder.rglob("*")) if path.is_file()
    }


def publish(stage: Path, out: Path, earlier: Mapping[str, str], index: str, content: dict) -> dict[str, str]:
    """Moves the staged files to `out`, and last the `index`: the `content`, and their digests as `files`.

    `earlier` has the digests of those written before. Returns the new names of whatever else was in the way,
    by the old. Only the index is synced: on a card, syncing each of thousands of photos takes minutes.
    """
    fresh = digests(stage)
    with replacing(stage / index) as partial:
        write_json(partial, content | {"files": fresh})
    fresh[index] = digest(stage / index)
    kept: dict[str, str] = {}
    with undisturbed():
        for name in fresh:
            path = out / name
            in_the_way = [out / folder for folder in Path(name).parents if (out / folder).is_file()]
            if os.path.lexists(path) and not _is(path, earlier.get(name), fresh[name]):
                in_the_way = [path]
            kept |= {str(old.relative_to(out)): str(_set_aside(old).relative_to(out)) for old in in_the_way}
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(stage / name, path)
        for name in earlier.keys() - fresh.keys():
            path = out / name
            if path.resolve().is_relative_to(out.resolve()) and _is(path, earlier[name]):
                path.unlink()
                with suppress(OSError):
                    path.parent.rmdir()
    return kept


def kept_lines(out: Path, kept: dict[str, str]) -> list[str]:
    return [f"Kept      What was in {out / old} is now in {out / new}" for old, new in kept.items()]


def _is(path: Path, *known: str | None) -> bool:
    return path.is_file() and not path.is_symlink() and digest(path) in known


def _set_aside(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))
