"""Cameras and transforms from numbers that nobody has checked yet. `source` tells the user where they are."""

import numpy as np

from cairn_core.camera import Camera, Pinhole
from cairn_core.errors import InputError
from cairn_core.geometry import Pose, pose_from_row, row_from_pose
from cairn_core.limits import check_pixels
from cairn_core.measurements import Frame

HOW_TO_CALIBRATE = (
    "Calibrate the camera with `cairn calibrate`, Kalibr or ROS's camera_calibration, "
    "and name the YAML file with --calibration (in a launch, calibration:=)."
)

RIGID_TOLERANCE = 0.02  # passes a rotation that was written with two decimals

_RADTAN = ("radtan", "radial-tangential", "plumb_bob", "rational_polynomial")
_EQUIDISTANT = ("equidistant", "fisheye", "kannala_brandt")
_MAX_SKEW_PX = 0.5  # across the whole image
_MAX_TANGENTIAL = 0.2  # twenty times a badly seated lens's
_FOCAL_WIDTHS = (0.05, 100.0)  # from beyond any fisheye to a view of half a degree
_MAX_LEVER_M = 10.0


def checked_camera(
    source: str, size: tuple[int, int], matrix: np.ndarray, model: str, terms: np.ndarray
) -> Camera:
    """`model` is empty if the source names none."""
    (fx, skew, cx), (_, fy, cy), _ = matrix.tolist()
    width, height = size
    if not matrix[:2].any():
        raise InputError(f"The intrinsics in {source} are all zero: it is uncalibrated. {HOW_TO_CALIBRATE}")
    check_pixels(width, height, f"The camera in {source}")
    focused = all(_FOCAL_WIDTHS[0] * width < focal < _FOCAL_WIDTHS[1] * width for focal in (fx, fy))
    centred = 0 < cx < width and 0 < cy < height
    if not (focused and centred and np.isfinite(terms).all() and abs(skew) * height / fy <= _MAX_SKEW_PX):
        raise InputError(
            f"The intrinsics in {source} (fx {fx:g}, fy {fy:g}, cx {cx:g}, cy {cy:g}, skew {skew:g}) do not "
            f"describe a camera of {width} x {height} pixels without skew. Correct them, or calibrate again."
        )
    fisheye, pinhole = model in _EQUIDISTANT, Pinhole(width, height, fx, fy, cx, cy)
    return Camera(pinhole, "equidistant" if fisheye else "radtan", _checked_terms(source, model, terms))


def _checked_terms(source: str, model: str, terms: np.ndarray) -> tuple[float, ...]:
    if model not in (*_RADTAN, *_EQUIDISTANT, "none", ""):
        raise InputError(
            f"The distortion model {model[:40]!r} in {source} is not supported. "
            "Calibrate with radtan (plumb_bob), rational_polynomial or equidistant."
        )
    if not terms.any():
        return (0.0,) * 4
    if not model and len(terms) == 4:
        raise InputError(
            f"{source} names no distortion model, and four terms fit two. "
            "Give it `distortion_model: radtan`, or `equidistant` for a fisheye."
        )
    most = 4 if model in _EQUIDISTANT else 0 if model == "none" else 8
    if terms[most:].any() or len(terms[:most]) not in (4, 5, 8):
        raise InputError(
            f"{source} has {len(terms)} distortion terms, which do not fit its model {model!r}. "
            "Give 4, 5 or 8 for radtan, or 4 for equidistant, with decimal points."
        )
    if model not in _EQUIDISTANT and abs(terms[2:4]).max() > _MAX_TANGENTIAL:
        raise InputError(
            f"The distortion in {source} has p1 {terms[2]:g} and p2 {terms[3]:g}, which no lens has. Give "
            "k1 k2 p1 p2 k3 in that order, with decimal points; or the model equidistant, for a fisheye."
        )
    return tuple(terms[:most].tolist())


def checked_pose(source: str, matrix: np.ndarray) -> Pose:
    """The nearest exactly rigid pose."""
    rotation = matrix[:3, :3]
    errors = np.append(rotation.T @ rotation - np.eye(3), matrix[3] - (0, 0, 0, 1))
    if not np.isfinite(matrix).all() or abs(errors).max() > RIGID_TOLERANCE or np.linalg.det(rotation) < 0:
        raise InputError(
            f"{source} is not a rigid transform. "
            "Write it row by row: a rotation with the translation in metres to its right, then 0 0 0 1."
        )
    return pose_from_row(row_from_pose(matrix))


def check_lever(imu_from_camera: Pose) -> None:
    if (lever_m := np.linalg.norm(imu_from_camera[:3, 3])) > _MAX_LEVER_M:
        raise InputError(
            f"The calibration puts the camera {lever_m:.4g} m from the IMU. Give its translation in metres."
        )


def check_image_size(frame: Frame, camera: Camera) -> None:
    (height, width), lens = frame.grey.shape, camera.pinhole
    if (width, height) == (lens.width, lens.height):
        return
    if (height, width) == (lens.width, lens.height):
        how = "so the picture was turned"
    elif abs(width * lens.height / (height * lens.width) - 1) > 0.01:
        how = "which is another aspect, and so another crop or another camera"
    else:
        how = "and nothing tells whether the picture was scaled or cropped"
    raise InputError(
        f"The image is {width} x {height} pixels, but the camera was calibrated at {lens.width} x "
        f"{lens.height}, {how}. Record at the calibrated size, or calibrate at this one."
    )
