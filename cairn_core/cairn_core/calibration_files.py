"""Kalibr's, OpenVINS's, EuRoC's and ROS's calibration files, told apart by their keys and never by name."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from cairn_core.calibration_checks import checked_camera, checked_pose
from cairn_core.camera import Camera
from cairn_core.errors import InputError
from cairn_core.geometry import Pose, invert
from cairn_core.rig import ImuNoise
from cairn_core.text import read_text

_MAX_LINE_DELAY_S = 1e-3
_NOISE_KEYS = (
    "gyroscope_noise_density",
    "accelerometer_noise_density",
    "gyroscope_random_walk",
    "accelerometer_random_walk",
)


@dataclass
class Pieces:
    """What files have told so far. The mount is EuRoC's body frame, to which it relates each sensor."""

    camera: Camera | None = None
    mount_from_camera: Pose | None = None
    mount_from_imu: Pose | None = None
    imu_from_camera: Pose | None = None
    imu_noise: ImuNoise = field(default_factory=ImuNoise)
    time_offset_s: float = 0.0
    line_delay_s: float = 0.0  # of a rolling shutter


@dataclass(frozen=True)
class _Section:
    """A mapping in a file, whose values are checked as they are taken."""

    source: str
    values: dict[str, Any]

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def text(self, key: str, default: str = "") -> str:
        return str(self.values.get(key, default)).strip().lower()

    def numbers(self, key: str, count: int | None = None) -> np.ndarray:
        """Flat, from a number, a list, a list of rows, or a matrix with `data`."""
        if key not in self:
            raise InputError(f"{self.source} has no {key}. Add it, or calibrate again.")
        value = self.values[key]
        try:
            numbers = np.array(value["data"] if isinstance(value, dict) else value, float).ravel()
            if np.isfinite(numbers).all() and count in (None, len(numbers)):
                return numbers
        except (KeyError, TypeError, ValueError):
            pass
        wanted = "a number" if count == 1 else f"{count or 'a list of'} numbers"
        raise InputError(f"{key} in {self.source} is {str(value)[:200]}. Give {wanted}, with decimal points.")

    def number(self, key: str) -> float:
        return float(self.numbers(key, 1)[0])

    def pose(self, key: str) -> Pose:
        return checked_pose(f"{key} in {self.source}", self.numbers(key, 16).reshape(4, 4))


def is_rectified(image_topic: str) -> bool:
    return "image_rect" in image_topic


def read_calibration(path: Path, image_topic: str, pieces: Pieces) -> None:
    """Write what the file tells over `pieces`."""
    document = _load(path)
    camera, imu = _camera_section(document, image_topic), _subsections(document, "imu").get("imu0", document)
    has_noise = any(key in imu for key in _NOISE_KEYS)
    has_transform = any(key in camera for key in ("T_BS", "T_cam_imu", "T_imu_cam"))
    if "camera_matrix" in camera:
        pieces.camera = _ros_camera(camera, is_rectified(image_topic))
    elif "intrinsics" in camera:
        pieces.camera = _kalibr_camera(camera)
    elif not (has_noise or has_transform or "line_delay" in camera):
        raise InputError(
            f"{path} is no calibration file: it has no camera_matrix, intrinsics, T_cam_imu or IMU noise. "
            "Pass a YAML file from Kalibr, OpenVINS, EuRoC or ROS's camera_calibration."
        )
    if has_noise:
        densities = [imu.number(key) if key in imu else 0.0 for key in _NOISE_KEYS]
        if min(densities) < 0:
            raise InputError(f"{imu.source} has a negative noise density. Correct it.")
        pieces.imu_noise = ImuNoise(*densities)
    if "timeshift_cam_imu" in camera:
        pieces.time_offset_s = camera.number("timeshift_cam_imu")
    if "line_delay" in camera:
        pieces.line_delay_s = camera.number("line_delay")
        if abs(pieces.line_delay_s) > _MAX_LINE_DELAY_S:
            raise InputError(
                f"line_delay in {camera.source} is {pieces.line_delay_s:g}. Give the seconds from one row "
                "of the image to the next, such as 3.0e-5."
            )
    _read_transform(camera, pieces)


def _load(path: Path) -> _Section:
    # OpenCV's first line is not YAML. BaseLoader ignores its tags, and leaves 1e-5 and 1.0e-5 alike as text.
    text = re.sub(r"(?m)^%YAML:.*", "", read_text(path))
    try:
        values = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Correct it.") from error
    return _Section(str(path), values if isinstance(values, dict) else {})


def _subsections(document: _Section, prefix: str) -> dict[str, _Section]:
    return {
        key: _Section(f"{document.source} ({key})", values)
        for key, values in document.values.items()
        if re.fullmatch(prefix + r"\d+", key) and isinstance(values, dict)
    }


def _camera_section(document: _Section, image_topic: str) -> _Section:
    """Of a chain of cameras, the one that the topic belongs to."""
    cameras = _subsections(document, "cam")
    if len(cameras) < 2 or not image_topic:
        return cameras[min(cameras)] if cameras else document
    topic = image_topic.lower().removesuffix("/compressed").strip("/")
    for camera in cameras.values():
        if camera.text("rostopic").removesuffix("/compressed").strip("/") == topic:
            return camera
    for name in cameras.keys() & topic.split("/"):
        return cameras[name]
    raise InputError(
        f"{document.source} describes {', '.join(cameras)}, and none has the rostopic {image_topic}. "
        "Set that rostopic on the right camera, or remove the others."
    )


def _ros_camera(section: _Section, rectified: bool) -> Camera:
    size = int(section.number("image_width")), int(section.number("image_height"))
    if rectified:
        matrix = section.numbers("projection_matrix", 12).reshape(3, 4)[:, :3]
        return checked_camera(section.source, *size, matrix, "none", np.empty(0))
    matrix = section.numbers("camera_matrix", 9).reshape(3, 3)
    model, terms = section.text("distortion_model", "plumb_bob"), section.numbers("distortion_coefficients")
    return checked_camera(section.source, *size, matrix, model, terms)


def _kalibr_camera(section: _Section) -> Camera:
    if (projection := section.text("camera_model", "pinhole")) != "pinhole":
        raise InputError(
            f"The camera model {projection!r} in {section.source} is not supported. "
            "Calibrate with pinhole-radtan, or with pinhole-equi for a fisheye."
        )
    fx, fy, cx, cy = section.numbers("intrinsics", 4)
    width, height = map(int, section.numbers("resolution", 2))
    model = section.text("distortion_model")  # no default: four terms fit both models
    key = "distortion_coefficients" if "distortion_coefficients" in section else "distortion_coeffs"
    terms = np.empty(0) if model == "none" and key not in section else section.numbers(key)
    matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    return checked_camera(section.source, width, height, matrix, model, terms)


def _read_transform(section: _Section, pieces: Pieces) -> None:
    stated = [section.pose("T_imu_cam")] if "T_imu_cam" in section else []
    stated += [invert(section.pose("T_cam_imu"))] if "T_cam_imu" in section else []
    if stated:
        if not np.allclose(stated[0], stated[-1], atol=0.01):
            raise InputError(
                f"T_imu_cam in {section.source} is not the inverse of T_cam_imu. Remove the wrong one."
            )
        pieces.imu_from_camera = stated[0]
    elif "T_BS" in section and "intrinsics" in section:
        pieces.mount_from_camera, pieces.imu_from_camera = section.pose("T_BS"), None
    elif "T_BS" in section:
        if section.text("sensor_type", "imu") != "imu":
            raise InputError(
                f"{section.source} has no intrinsics and is no IMU's. Pass the camera's whole file."
            )
        pieces.mount_from_imu = section.pose("T_BS")
