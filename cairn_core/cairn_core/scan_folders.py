"""The scans of one launch, which `new_scan` puts in folders of their own."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from cairn_core.errors import InputError
from cairn_core.scan import Scan
from cairn_core.scan_file import FILE_NAME


def scan_folders(out: Path) -> Iterator[Path]:
    """The first in `out`, the later ones inside it."""
    yield out
    yield from (out / f"scan-{number}" for number in count(2))


def newest_scan(out: Path) -> Path | None:
    return [None, *written_scans(out)][-1]


def find_scan(out: Path, scan: int) -> Path:
    """The folder whose note `scan` names this one."""
    for folder in written_scans(out):
        # It may be half made, or another flight's and broken.
        with suppress(InputError), Scan(folder) as found:
            if found.note("scan") == scan:
                return folder
    raise InputError(
        f"The scan that tracking publishes is not in {out}. "
        "Give every node the same `out`, and every launch its own ROS_DOMAIN_ID."
    )


def written_scans(out: Path) -> Iterator[Path]:
    return takewhile(lambda folder: (folder / FILE_NAME).is_file(), scan_folders(out))
