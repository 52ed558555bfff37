"""What tracking needs of a stored scan to go on with it. It is quick to read; a job recalls the places."""

from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np

from cairn_core.errors import InputError
from cairn_core.records import Keyframe, KeyframePoses
from cairn_core.rig import Rig
from cairn_core.scan import Scan
from cairn_tracking.changes import misfit
from cairn_tracking.flights import Flight, flights_of

RUN_BITS = 32  # revisions leap by so much with each run, past any that was published but not stored

# A calibration that was written again with fewer decimals is still the same.
_SAME_PX, _SAME_TERM, _SAME_MOUNT = 0.05, 1e-4, 1e-3
_NEW_FOLDER = "or map this flight into a new folder"


@dataclass(frozen=True)
class Past:
    folder: Path
    rig: Rig
    poses: KeyframePoses  # as landed, which the live map hangs from
    flights: list[Flight]
    last: Keyframe
    same_frame: bool = False  # whether outside poses are known to go on in the frame that they had

    @staticmethod
    def load(folder: Path, same_frame: bool = False) -> "Past":
        """The scan must have a keyframe."""
        with Scan(folder) as scan:
            scan.snapshot()
            poses = replace(scan.poses("landed"), revision=(scan.note("runs", 0) + 1) << RUN_BITS)
            return Past(
                folder, scan.rig(), poses, flights_of(scan), scan.keyframe(len(poses) - 1), same_frame
            )

    def reopen(self, scan: Scan) -> None:
        """Before anything of the new run is published or stored."""
        scan.set_note("runs", self.poses.revision >> RUN_BITS)
        scan.set_note("scan", self.poses.scan)

    @property
    def progress(self) -> dict:
        return self.flights[-1].progress

    @property
    def end_ns(self) -> int:
        """On the timeline."""
        return self.last.stamp_ns + self.flights[-1].shift_ns

    def check(self, rig: Rig, outside_poses: bool) -> None:
        """One lens and one mount serve a whole scan. The time offset and the IMU's noise may differ."""
        was, now = _sensors(self.rig, self.progress["outside_poses"]), _sensors(rig, outside_poses)
        if was != now:
            raise InputError(
                f"The scan in {self.folder} was flown with {was}, and this flight has {now}. "
                f"Give it the same, {_NEW_FOLDER}."
            )
        self.check_calibration(rig)

    def check_calibration(self, rig: Rig) -> None:
        if difference := _difference(self.rig, rig):
            raise InputError(
                f"The scan in {self.folder} was flown with another calibration: {difference}. "
                f"Use the scan's rig and calibration, {_NEW_FOLDER}."
            )


def _sensors(rig: Rig, outside_poses: bool) -> str:
    names = {"an IMU": rig.has_imu, "a depth camera": rig.has_depth, "outside poses": outside_poses}
    return " and ".join(name for name, has in names.items() if has)


def _difference(was: Rig, now: Rig) -> str:
    old, new = (np.array(astuple(rig.camera.pinhole)) for rig in (was, now))
    if (old[:2] != new[:2]).any():
        return "its images are {:.0f} x {:.0f} px, not {:.0f} x {:.0f}".format(*old[:2], *new[:2])
    if np.abs(old - new).max() > _SAME_PX:
        return f"its fx fy cx cy are {old[2:].round(2).tolist()}, not {new[2:].round(2).tolist()}"
    old, new = (np.array([*rig.camera.distortion, *[0.0] * 14][:14]) for rig in (was, now))
    if was.camera.model != now.camera.model or np.abs(old - new).max() > _SAME_TERM:
        lenses = [f"{rig.camera.model} {list(rig.camera.distortion)}" for rig in (was, now)]
        return f"its distortion is {lenses[0]}, not {lenses[1]}"
    turn_rad, shift_m = np.linalg.norm(
        misfit(was.body_from_camera, now.body_from_camera).reshape(2, 3), axis=1
    )
    if was.has_imu == now.has_imu and max(turn_rad, shift_m) > _SAME_MOUNT:
        return f"its camera's mount differs by {np.degrees(turn_rad):.2f} degrees and {1e3 * shift_m:.0f} mm"
    return ""
