"""One process at a time adds keyframes to a scan."""

from contextlib import AbstractContextManager
from pathlib import Path

from cairn_core.files import alone_in
from cairn_core.scan import Scan


def claimed(folder: Path, remedy: str = "Stop that flight first.") -> AbstractContextManager[None]:
    return alone_in(folder, f"The scan in {folder} is being flown. {remedy}")


def check_landed(scan: Scan) -> None:
    """A paused flight keeps its claim, but may be finished."""
    if scan.note("launch", {}).get("standing") != "paused":
        with claimed(scan.folder, "Stop or pause it, then finish it."):
            pass
