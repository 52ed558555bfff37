"""The stated lens, gyro and time offset against what the turns show."""

import math
from collections.abc import Iterator

from cairn_core.clocks.words import duration
from cairn_core.rig import Rig
from cairn_tracking.checkup.alignment import Alignment
from cairn_tracking.checkup.epipolar import Fit
from cairn_tracking.checkup.findings import (
    AGAIN,
    COPES,
    HOW_TO_TURN,
    NOTE,
    OK,
    PROBLEM,
    UNCHECKED,
    Finding,
    graded,
)
from cairn_tracking.checkup.mount import check_mount

# A note and a problem above these. Between the two, tracking finds the error and allows for it.
STATE_OFFSET = "state timeshift_cam_imu"
OFFSET_S = (0.03, 0.45)
_FOCAL_SHARE = (0.03, 0.12)
_DEPTH_FOCAL_SHARE = (0.04, 0.08)
_GAIN_SHARE = (0.015, 0.04)
_MOST_GAIN_SIGMA = 0.1  # as a share; beyond, the turns differ by more than any gain
_MOST_FAKED_GAIN = 1.8
_BIAS_RAD_S = 0.25
_LEAST_FOCAL_SIGMA, _LEAST_GAIN_SIGMA = 0.015, 0.005  # what real rigs leave, whatever the fit says


def check_against_gyro(rig: Rig | None, alignment: Alignment) -> Iterator[Finding]:
    if alignment.in_degrees:
        yield Finding(PROBLEM, "IMU", "The gyro reads degrees a second. Have its driver publish rad/s.")
    if rig is None:
        return
    if not (found := alignment.fit):
        why = (
            "The pictures' turns could not be matched to the gyro's."
            if alignment.turned
            else "The rig turned too little."
        )
        yield Finding(UNCHECKED, "Lens", "It takes the same turns as the mount.")
        yield Finding(UNCHECKED, "Mount", f"{why} {HOW_TO_TURN}")
        return
    yield _check_lens(rig, found)
    yield check_mount(rig.body_from_camera, found)
    if not alignment.in_degrees:
        gain = check_gain(1 / found.gain, max(found.gain_sigma, _LEAST_GAIN_SIGMA * found.doubt) / found.gain)
        yield from [gain] * (gain.level is PROBLEM)  # an audit measures small errors better
    if (bias := abs(found.bias_rad_s).max()) > _BIAS_RAD_S:
        yield Finding(
            PROBLEM, "IMU", f"The gyro reads {bias:.2f} rad/s at rest. Calibrate it in the autopilot."
        )


def check_gain(gain: float, sigma: float) -> Finding:
    """`gain` is what the gyro reads of a turn."""
    level = graded(abs(gain - 1) - 3 * sigma, *_GAIN_SHARE) if sigma < _MOST_GAIN_SIGMA * gain else UNCHECKED
    off = f"The gyro reads {gain:.2f} times the true turn"
    if level is PROBLEM:
        return wrong_gain(off, gain)
    if level is NOTE:
        text = f"{off}, so the map's size and the lens that is found may be as far off. Calibrate its gain."
        return Finding(level, "IMU", text)
    return Finding(UNCHECKED if 3 * sigma > _GAIN_SHARE[1] else level, "IMU", "")


def wrong_gain(reading: str, gain: float) -> Finding:
    """The true turn is the pictures', so a wrong lens fakes some error too, chiefly by its distortion."""
    if not 1 / _MOST_FAKED_GAIN < gain < _MOST_FAKED_GAIN:
        return Finding(PROBLEM, "IMU", f"{reading}. Check its range and unit (rad/s).")
    causes = "Either the intrinsics are of another camera or lens, or the gyro's range or gain is wrong."
    return Finding(PROBLEM, "IMU", f"{reading}. {causes} {AGAIN}")


def check_time_offset(stated_s: float, found_s: float) -> Finding:
    level = graded(abs(error_s := found_s - stated_s), *OFFSET_S)
    way = "early" if error_s > 0 else "late"
    off = f"The camera's stamps are {duration(error_s)} {way} against the IMU's."
    texts = {
        OK: f"Camera and IMU agree to {duration(max(abs(error_s), 0.001))}.",
        NOTE: f"{off} {COPES}",
        PROBLEM: f"{off} Have both stamp by one clock, or {STATE_OFFSET}: {found_s:.3f}.",
    }
    return Finding(level, "Clocks", texts[level])


def foreign_lens(stated_px: float, found_px: float, bounded: bool = False) -> Finding:
    """`bounded` if it was found by an adjustment, whose prior holds it back."""
    further = (" or more" if found_px > stated_px else " or less") * bounded
    return Finding(
        PROBLEM,
        "Lens",
        f"The flight shows a focal length of {found_px:.0f} px{further}, not {stated_px:.0f}: the "
        "calibration is of another camera, crop or sensor mode. Run `cairn calibrate` in this mode.",
    )


def check_depth_lens(stated_px: float, found_px: float) -> Finding:
    """A depth camera's images rest on its calibration, so finishing cannot allow for an error."""
    if (level := graded(abs(math.log(found_px / stated_px)), *_DEPTH_FOCAL_SHARE)) is PROBLEM:
        return foreign_lens(stated_px, found_px)
    off = f"The turns show a focal length of {found_px:.0f} px, not {stated_px:.0f}"
    return Finding(level, "Lens", f"{off}, so the map's width is as far off. {AGAIN}" * (level is NOTE))


def _check_lens(rig: Rig, found: Fit) -> Finding:
    stated_px, sigma = rig.camera.pinhole.fx, max(found.focal_sigma, _LEAST_FOCAL_SIGMA * found.doubt)
    level = graded(abs(math.log(found.focal_px / stated_px)) - 2 * sigma, *_FOCAL_SHARE)
    off = f"The turns show a focal length of {found.focal_px:.0f} px, not {stated_px:.0f}"
    if level is PROBLEM:
        return foreign_lens(stated_px, found.focal_px)
    if 3 * sigma > _FOCAL_SHARE[1]:
        level, text = UNCHECKED, f"The turns do not show the focal length. {HOW_TO_TURN}"
    elif level is NOTE:
        text = f"{off}, so the live map is bowed. Finishing allows for it; `cairn calibrate` does better."
    else:
        text = f"Its focal length of {stated_px:.0f} px fits the gyro."
    return Finding(level, "Lens", text)
