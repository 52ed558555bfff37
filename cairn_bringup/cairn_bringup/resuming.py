"""`cairn map --resume`: the scan that a recording goes on with."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cairn_bringup.recordings.outside_poses import OutsidePoses
from cairn_core.errors import InputError
from cairn_core.scan_file import FILE_NAME, check_free, holds_scan
from cairn_tracking.claim import claimed
from cairn_tracking.past import Past

_SAME_POSE = 1e-3


def open_past(folder: Path, poses_file: Path | None) -> Past | None:
    """None if its flight was cut off before the first keyframe."""
    if not (folder / FILE_NAME).is_file():
        raise InputError(
            f"There is no scan in {folder} to resume. Name its folder with --out, or leave out --resume."
        )
    check_free(folder, "--out", overwrite=True)
    if not holds_scan(folder):
        return None
    with claimed(folder):
        past = Past.load(folder)
    if poses_file and (pose := OutsidePoses(poses_file).at(past.last.stamp_ns)) is not None:
        gaps = pose @ past.rig.body_from_camera - past.poses.map_from_camera[-1]
        return replace(past, same_frame=bool(np.abs(gaps).max() < _SAME_POSE))
    return past


def check_new(folder: Path, overwrite: bool) -> None:
    check_free(folder, "--out", overwrite=True)
    if holds_scan(folder) and not overwrite:
        raise InputError(
            f"{folder} already holds a scan. Choose another folder with --out, or add --overwrite "
            "to replace it, or --resume to go on with it."
        )
    if holds_scan(folder):
        with claimed(folder):
            pass
