"""The forms in which files and CameraInfo state a lens."""

from dataclasses import replace
from typing import Any

import numpy as np

from cairn_core.calibration_checks import checked_camera
from cairn_core.calibration_section import Section
from cairn_core.camera import Camera, Pinhole
from cairn_core.errors import InputError


def has_lens(section: Section) -> bool:
    return any(key in section for key in ("intrinsics", "projection_parameters", "camera_matrix", "K"))


def camera_in(section: Section, rectified: bool) -> Camera:
    """Only ROS's form knows what rectified images look like."""
    if "intrinsics" in section:
        return _kalibr_camera(section)
    if "projection_parameters" in section:
        return _vins_camera(section)
    return _opencv_camera(section, rectified)


def published_camera(info: Any, source: str, rectified: bool) -> Camera:
    """A CameraInfo describes the whole sensor, of which the images may be a binned window."""
    size, projection = (info.width, info.height), np.reshape(info.p, (3, 4))[:, :3]
    if rectified and (projection.any() or np.any(info.d)):
        camera = checked_camera(source, size, projection, "none", np.empty(0))
    else:
        model = info.distortion_model.strip().lower()
        camera = checked_camera(source, size, np.reshape(info.k, (3, 3)), model, np.array(info.d, float))
    whole, roi, (across, down) = camera.pinhole, info.roi, (info.binning_x or 1, info.binning_y or 1)
    width, height = (roi.width or whole.width) // across, (roi.height or whole.height) // down
    if not (width and height):
        raise InputError(f"The binning in {source}, {across} x {down}, leaves no pixel. Correct it.")
    if (width, height, roi.x_offset, roi.y_offset) == (*size, 0, 0):
        return camera
    centre_px = whole.cx - roi.x_offset, whole.cy - roi.y_offset
    window = Pinhole(width * across, height * down, whole.fx, whole.fy, *centre_px)
    return replace(camera, pinhole=window.resized(width, height))


def _kalibr_camera(section: Section) -> Camera:
    """EuRoC's and OpenVINS's too."""
    if (projection := section.word("camera_model", "pinhole")) != "pinhole":
        raise _unsupported(projection, section)
    model, key = (
        section.word("distortion_model"),
        section.first("distortion_coeffs", "distortion_coefficients"),
    )
    terms = np.empty(0) if model == "none" and key not in section else section.numbers(key)
    matrix = _matrix(*section.numbers("intrinsics", 4))
    return checked_camera(section.source, _size(section), matrix, model, terms)


def _opencv_camera(section: Section, rectified: bool) -> Camera:
    """camera_calibration's, OpenCV's own, and a CameraInfo that `ros2 topic echo` printed."""
    if rectified and (key := section.first("projection_matrix", "P")) in section:
        matrix = section.numbers(key, 12).reshape(3, 4)[:, :3]
        return checked_camera(section.source, _size(section), matrix, "none", np.empty(0))
    matrix = section.numbers(section.first("camera_matrix", "K"), 9).reshape(3, 3)
    terms = section.numbers(
        section.first("distortion_coefficients", "dist_coeffs", "dist_coeff", "dist", "D")
    )
    flagged = {"0": "radtan", "1": "equidistant"}.get(section.text("fisheye_model"), "")
    return checked_camera(
        section.source, _size(section), matrix, section.word("distortion_model", flagged), terms
    )


def _vins_camera(section: Section) -> Camera:
    kind, lens = section.word("model_type", "pinhole"), section.under("projection_parameters")
    if kind == "pinhole":
        bends = section.under("distortion_parameters")
        keys = ["k1", "k2", "p1", "p2"] + ["k3"] * ("k3" in bends)
        model, focal_keys, terms = "radtan", ("fx", "fy", "cx", "cy"), [*map(bends.number, keys)]
    elif kind == "kannala_brandt":
        terms = [*map(lens.number, ("k2", "k3", "k4", "k5"))]
        model, focal_keys = "equidistant", ("mu", "mv", "u0", "v0")
    else:
        raise _unsupported(kind, section)
    matrix = _matrix(*map(lens.number, focal_keys))
    return checked_camera(section.source, _size(section), matrix, model, np.array(terms))


def _size(section: Section) -> tuple[int, int]:
    if "resolution" in section or "intrinsics" in section:
        width, height = section.numbers("resolution", 2)
    else:
        width, height = (section.number(section.first(f"image_{side}", side)) for side in ("width", "height"))
    return int(width), int(height)


def _matrix(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def _unsupported(projection: str, section: Section) -> InputError:
    return InputError(
        f"The camera model {projection[:40]!r} in {section.source} is not supported. Calibrate it as a "
        "pinhole or a fisheye: with `cairn calibrate`, or with Kalibr's pinhole-radtan or pinhole-equi."
    )
