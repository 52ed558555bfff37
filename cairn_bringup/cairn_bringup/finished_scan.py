"""A scan for the commands that need it finished."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cairn_core.camera import Camera
from cairn_core.errors import InputError
from cairn_core.scan import Scan
from cairn_core.scan_file import FILE_NAME, is_read_only
from cairn_tracking.corrections import corrected_lens

MIN_SURFELS = 100  # fewer are no map


def is_finished(folder: Path) -> bool:
    with Scan(folder) as scan:
        return bool((scan.note("final") or {}).get("surfels"))


@contextmanager
def open_finished(folder: Path) -> Iterator[Scan]:
    """The scan, finished first if it is not yet. A read-only one is finished in a copy that is not kept."""
    with ExitStack() as stack:
        if not is_finished(folder):
            from cairn_bringup.finishing import finish  # all the stages, which are slow to import

            print("Finishing the scan first.", file=sys.stderr)
            if is_read_only(folder):
                folder = _copied(folder, Path(stack.enter_context(TemporaryDirectory(prefix="cairn-"))))
            finish(folder)
        yield stack.enter_context(Scan(folder))


def finished_camera(scan: Scan) -> Camera:
    """The lens that a finished scan's surface was measured with."""
    return corrected_lens(scan.rig().camera, np.array(scan.note("final")["corrections"]))


def _copied(folder: Path, parent: Path) -> Path:
    copy = parent / folder.resolve().name  # an export is called after it
    try:
        copy.mkdir(exist_ok=True)
        for name in (FILE_NAME, f"{FILE_NAME}-wal"):
            if (folder / name).is_file():
                shutil.copyfile(folder / name, copy / name)
    except OSError as error:
        raise InputError(
            f"Cannot copy the scan in {folder} to {parent}: {error.strerror}. Copy it to where there is room."
        ) from error
    return copy
