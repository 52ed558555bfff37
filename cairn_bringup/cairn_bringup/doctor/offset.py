"""The stated time offset against what the pictures and the gyro show."""

from collections.abc import Iterator

from cairn_bringup.doctor.streams import OTHER_EPOCH_S, Stream
from cairn_core.clocks.words import ONE_CLOCK, duration
from cairn_core.rig import Rig
from cairn_tracking.checkup.alignment import Alignment
from cairn_tracking.checkup.calibration import OFFSET_S, check_time_offset
from cairn_tracking.checkup.findings import NOTE, OK, PROBLEM, UNCHECKED, Finding

_WAITING_FRAMES = 55
_LATE_S = 0.25


def check_offset(camera: Stream, rig: Rig | None, alignment: Alignment, arrived: bool) -> Iterator[Finding]:
    """`arrived` if the samples' order is that of their arrival, and so tells of latency."""
    stated_s, found = rig.time_offset_s if rig else 0.0, alignment.fit
    if abs(apart_s := camera.lag_s - stated_s) > OTHER_EPOCH_S:
        text = (
            f"The camera's clock is {duration(apart_s)} {'behind' if apart_s > 0 else 'ahead of'} the IMU's."
        )
        yield Finding(PROBLEM, "Clocks", f"{text} {ONE_CLOCK}")
        return
    if alignment.offset_s is None or (found and found.offset_sigma_s > OFFSET_S[0] / 3):
        hint = f" By their arrival they are {duration(apart_s)} apart." * (abs(apart_s) > _LATE_S)
        yield Finding(
            UNCHECKED, "Clocks", f"The camera-IMU time offset takes the same turns as the mount.{hint}"
        )
        return
    finding, late_s = check_time_offset(stated_s, alignment.offset_s), camera.lag_s - alignment.offset_s
    if finding.level is OK and arrived and late_s > 0:
        finding = finding._replace(text=f"{finding.text} Pictures arrive {duration(late_s)} after the IMU.")
    yield finding
    if arrived and abs(late_s) > _LATE_S:
        what = "Pictures arrive" if late_s > 0 else "IMU samples arrive"
        harmful = -late_s * camera.rate_hz > _WAITING_FRAMES
        text = f"{what} {duration(late_s)} late. Shorten the driver's queue, or speed up its link."
        yield Finding(PROBLEM if harmful else NOTE, "Clocks", text)
