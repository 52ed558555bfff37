"""Cameras and transforms from numbers that nobody has checked yet. `source` tells the user where they are."""

import numpy as np

from cairn_core.camera import Camera, Pinhole
from cairn_core.errors import InputError
from cairn_core.geometry import Pose, pose_from_row, row_from_pose
from cairn_core.measurements import Frame

HOW_TO_CALIBRATE = (
    "Calibrate the camera with `cairn calibrate`, Kalibr or ROS's camera_calibration, "
    "and name the YAML file with --calibration (in a launch, calibration:=)."
)

_RADTAN = ("radtan", "radial-tangential", "plumb_bob", "rational_polynomial", "none")
_EQUIDISTANT = ("equidistant", "fisheye")
_RIGID_TOLERANCE = 0.02  # passes a rotation that was written with two decimals
_MAX_SKEW_PX = 0.5  # across the whole image


def checked_camera(
    source: str, width: int, height: int, matrix: np.ndarray, model: str, terms: np.ndarray
) -> Camera:
    (fx, skew, cx), (_, fy, cy), _ = matrix.tolist()
    if not matrix[:2].any():
        raise InputError(f"The intrinsics in {source} are all zero: it is uncalibrated. {HOW_TO_CALIBRATE}")
    plausible = fx > 0 and fy > 0 and 0 < cx < width and 0 < cy < height
    if (
        not plausible
        or not np.isfinite([fx, fy, *terms]).all()
        or not abs(skew) * height / fy <= _MAX_SKEW_PX
    ):
        raise InputError(
            f"The intrinsics in {source} (fx {fx:g}, fy {fy:g}, cx {cx:g}, cy {cy:g}, skew {skew:g}) do not "
            f"describe a camera of {width} x {height} pixels without skew. Correct them, or calibrate again."
        )
    if model not in _RADTAN + _EQUIDISTANT:
        raise InputError(
            f"The distortion model {model!r} in {source} is not supported. "
            "Calibrate with radtan (plumb_bob), rational_polynomial or equidistant."
        )
    most = 4 if model in _EQUIDISTANT else 0 if model == "none" else 8
    if terms[most:].any() or (terms.any() and len(terms[:most]) not in (4, 5, 8)):
        raise InputError(
            f"{source} has {len(terms)} distortion terms, which do not fit its model {model!r}. "
            "Give 4, 5 or 8 for radtan, or 4 for equidistant."
        )
    distortion = tuple(terms[:most].tolist()) if terms.any() else (0.0,) * 4
    pinhole = Pinhole(width, height, fx, fy, cx, cy)
    return Camera(pinhole, "equidistant" if model in _EQUIDISTANT else "radtan", distortion)


def checked_pose(source: str, matrix: np.ndarray) -> Pose:
    """The nearest exactly rigid pose."""
    rotation = matrix[:3, :3]
    errors = np.append(rotation.T @ rotation - np.eye(3), matrix[3] - (0, 0, 0, 1))
    if not np.isfinite(matrix).all() or abs(errors).max() > _RIGID_TOLERANCE or np.linalg.det(rotation) < 0:
        raise InputError(
            f"{source} is not a rigid transform. "
            "Write it row by row: a rotation with the translation in metres to its right, then 0 0 0 1."
        )
    return pose_from_row(row_from_pose(matrix))


def check_image_size(frame: Frame, camera: Camera) -> None:
    (height, width), pinhole = frame.grey.shape, camera.pinhole
    if (width, height) != (pinhole.width, pinhole.height):
        raise InputError(
            f"The image is {width} x {height} pixels, but the camera was calibrated at {pinhole.width} x "
            f"{pinhole.height}. Record at the calibrated size, or calibrate at this one."
        )
