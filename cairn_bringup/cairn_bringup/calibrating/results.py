"""A fit as a file in Kalibr's camchain-imucam form, and in words."""

import numpy as np
import yaml

from cairn_bringup.calibrating import board
from cairn_bringup.calibrating.estimate import SQUARE_M
from cairn_bringup.calibrating.fitting import Fit, contradicts
from cairn_bringup.calibrating.imu_checks import gain_warnings
from cairn_core.geometry import invert

_LENS_ALONE = (
    "There is no IMU, so this is the lens alone. That serves with a depth camera or outside poses; "
    "for anything else, record the IMU too and calibrate again."
)


def camchain_yaml(fit: Fit, image_topic: str) -> str:
    camera, lens = fit.rig.camera, fit.rig.camera.pinhole
    entry = {
        "camera_model": "pinhole",
        "resolution": [lens.width, lens.height],
        "intrinsics": np.round([lens.fx, lens.fy, lens.cx, lens.cy], 3).tolist(),
        "distortion_model": camera.model,
        "distortion_coeffs": np.round(camera.distortion, 7).tolist(),
        "line_delay": round(camera.readout_s / lens.height, 10),
    }
    if fit.rig.has_imu:
        entry["T_cam_imu"] = invert(fit.rig.body_from_camera).round(12).tolist()
        entry["timeshift_cam_imu"] = round(fit.rig.time_offset_s, 6)
    if image_topic:
        entry["rostopic"] = image_topic
    comments = "".join(f"# {line}\n" for line in ("From `cairn calibrate`; +- is one sigma.", *findings(fit)))
    return comments + yaml.safe_dump({"cam0": entry}, default_flow_style=None, sort_keys=False)


def findings(fit: Fit) -> list[str]:
    rig, sigmas, views, lens = fit.rig, fit.sigmas, fit.views, fit.rig.camera.pinhole
    kind = "fisheye (equidistant)" if rig.camera.model == "equidistant" else "radial-tangential"
    shutter = "rolling," if rig.camera.readout_s else "no rolling was found:"
    rows = {
        "Board": f"in {len(views.times_s)} of {len(views.searched_s)} frames; "
        f"its corners fit to {fit.error_px:.2f} px",
        "Lens": f"{kind}, for {lens.width} x {lens.height} pixels in this sensor mode",
        "Focal length": f"{lens.fx:.1f} px +- {100 * sigmas.focal:.3f} %",
        "Centre": f"{lens.cx:.1f}, {lens.cy:.1f} +- {sigmas.centre_px:.2f} px",
        "Shutter": f"{shutter} {1e3 * rig.camera.readout_s:.2f} +- {1e3 * sigmas.readout_s:.2f} ms "
        "from top to bottom",
    }
    if rig.has_imu:
        mount, rulers = rig.body_from_camera, 1e3 * board.RULER_SQUARES
        place = ", ".join(f"{1e3 * metres:.0f}" for metres in mount[:3, 3])
        rows |= {
            "Camera's angle": f"it looks along the IMU's {_nearest_axis(mount[:3, 2])}, with "
            f"{_nearest_axis(-mount[:3, 1])} at the top; +- {sigmas.mount_deg:.2f} degrees",
            "Camera's place": f"{place} +- {1e3 * sigmas.lever_m:.1f} mm along the IMU's x, y and z",
            "Time offset": f"{1e3 * rig.time_offset_s:.2f} +- {1e3 * sigmas.offset_s:.2f} ms, "
            "IMU clock minus camera clock",
            "Ruler": f"{rulers * fit.estimate.shared[SQUARE_M]:.1f} +- {rulers * sigmas.square_m:.1f} mm",
        }
    return [f"{name:<16}{text}" for name, text in rows.items()]


def cautions(fit: Fit, stated_square_m: float | None) -> list[str]:
    if not fit.rig.has_imu:
        return [_LENS_ALONE]
    printed_m = (
        [stated_square_m]
        if stated_square_m
        else [board.SQUARE_M * paper[2] for paper in board.PAPERS.values()]
    )
    notes = gain_warnings(fit.estimate)
    if all(contradicts(fit, square_m) for square_m in printed_m):
        felt_mm, stated_mm = (
            1e3 * board.RULER_SQUARES * m for m in (fit.estimate.shared[SQUARE_M], printed_m[0])
        )
        stated = f"the {stated_mm:.0f} mm of --ruler" if stated_square_m else "what is printed beside it"
        notes.append(
            f"By the accelerometer the board's ruler is {felt_mm:.0f} mm long, not {stated}. The file goes "
            "by the accelerometer. If the ruler has another length, the accelerometer needs calibrating."
        )
    return notes


def _nearest_axis(direction: np.ndarray) -> str:
    axis = int(abs(direction).argmax())
    return "-+"[int(direction[axis] > 0)] + "xyz"[axis]
