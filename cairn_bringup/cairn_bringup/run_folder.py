"""The files of a run's folder. See docs/formats.md."""

import json
from contextlib import suppress
from pathlib import Path

import cv2
import msgspec
import numpy as np

from cairn_core.errors import InputError
from cairn_core.files import replacing
from cairn_core.records import KeyframePoses
from cairn_core.scan_file import FILE_NAME
from cairn_core.scan_notes import Report

TRAJECTORY, LIVE_TRAJECTORY, SURFELS = "trajectory.tum", "trajectory_live.tum", "surfels.ply"
PREVIEW, REPORT = "preview.png", "report.json"
LANDED, SEGMENTS = "landed", "segments"

_OF_A_SEGMENT = (
    TRAJECTORY,
    LIVE_TRAJECTORY,
    SURFELS,
    PREVIEW,
    f"{LANDED}/{TRAJECTORY}",
    f"{LANDED}/{SURFELS}",
)


def check_no_links(out: Path) -> None:
    """In a folder that somebody sent, one could lead a run to replace or remove files elsewhere."""
    for pattern in (LANDED, SEGMENTS, f"{SEGMENTS}/*", f"{SEGMENTS}/*/{LANDED}"):
        for link in filter(Path.is_symlink, out.glob(pattern)):
            raise InputError(f"{link} is a link, and Cairn writes only within {out}. Remove the link.")


def clear(out: Path) -> None:
    """Remove an earlier run's files, and nobody else's."""
    if not (out / FILE_NAME).exists():
        return
    check_no_links(out)
    names = [*(f"{FILE_NAME}-{ending}" for ending in ("wal", "shm", "journal")), REPORT, *_OF_A_SEGMENT]
    patterns = [*names, *(f"{SEGMENTS}/[0-9]*/{name}" for name in _OF_A_SEGMENT), FILE_NAME]
    for path in [path for pattern in patterns for path in out.glob(pattern)]:
        path.unlink()


def segment_folders(out: Path, poses: KeyframePoses) -> dict[int, Path]:
    """Segments share no frame, so all but the longest are written apart."""
    check_no_links(out)
    apart = {int(segment): out / SEGMENTS / str(segment) for segment in np.unique(poses.segments)}
    return apart | {poses.main_segment(): out}


def clear_joined(out: Path, final: KeyframePoses, landed: KeyframePoses) -> None:
    """Remove the files of segments that were apart when the scan was last finished, and are no longer."""
    for folder in out.glob(f"{SEGMENTS}/[0-9]*/"):
        for name in _OF_A_SEGMENT:
            if folder not in segment_folders(out, landed if name.startswith(LANDED) else final).values():
                (folder / name).unlink(missing_ok=True)
        for emptied in (folder / LANDED, folder, folder.parent):
            with suppress(OSError):
                emptied.rmdir()


def stored_report(folder: Path) -> dict | None:
    """None if it is missing or malformed."""
    if (folder / REPORT).is_symlink():
        return None
    try:
        report = json.loads((folder / REPORT).read_text())
        msgspec.convert(report, Report)
    except (OSError, ValueError, RecursionError):
        return None
    return report


def write_report(path: Path, report: dict) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(report, indent=2) + "\n")


def refuse_faulty(report: dict) -> None:
    """For each command that hands over a finished map."""
    if fault := report.get("fault"):
        raise InputError(f"{fault} The run's files are kept, but do not trust their size or shape.")


def write_png(path: Path, rgb: np.ndarray) -> None:
    with replacing(path) as partial:
        partial.write_bytes(cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes())
