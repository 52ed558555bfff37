"""One process at a time adds keyframes to a scan."""

from contextlib import AbstractContextManager
from pathlib import Path

from cairn_core.files import alone_in


def claimed(folder: Path) -> AbstractContextManager[None]:
    return alone_in(folder, f"The scan in {folder} is being flown. Stop that flight first.")
