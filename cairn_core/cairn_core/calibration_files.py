"""What calibration files tell of a rig. Programs' forms are told apart by their keys, and never by name."""

import re
from dataclasses import dataclass, field

import numpy as np

from cairn_core.calibration_checks import checked_pose
from cairn_core.calibration_lenses import has_lens
from cairn_core.calibration_section import Section
from cairn_core.calibration_texts import WHICH_FILES
from cairn_core.errors import InputError
from cairn_core.geometry import Pose, invert, make_pose
from cairn_core.rig import ImuNoise

_MAX_LINE_DELAY_S = 1e-3
_MAX_OFFSET_S = 4e9  # from one clock that counts from boot to one that counts from 1970
_NOISE_KEYS = (
    "gyroscope_noise_density",
    "accelerometer_noise_density",
    "gyroscope_random_walk",
    "accelerometer_random_walk",
)
_TRANSFORM_KEYS = ("T_BS", "T_cam_imu", "T_imu_cam", "body_T_cam0", "extrinsicRotation")
_RIG_KEYS = (*_TRANSFORM_KEYS, "timeshift_cam_imu", "line_delay", "cam0_calib")
_TOPIC_KEYS = ("rostopic", "image_topic", "image0_topic")


@dataclass
class Pieces:
    """What files have told so far. The mount is EuRoC's body frame, to which it relates each sensor."""

    lens: Section | None = None  # not read yet, so that one which a later file replaces does no harm
    mount_from_camera: Pose | None = None
    mount_from_imu: Pose = field(default_factory=lambda: np.eye(4))
    imu_from_camera: Pose | None = None
    imu_noise: ImuNoise = field(default_factory=ImuNoise)
    time_offset_s: float = 0.0
    line_delay_s: float = 0.0  # of a rolling shutter


def is_rectified(image_topic: str) -> bool:
    return bool(re.search(r"(?<![a-z])rect(ified)?(?![a-z])", image_topic))


def read_calibration(document: Section, image_topic: str, pieces: Pieces) -> None:
    """Write what the file tells over `pieces`."""
    section, imu = _camera_section(document, image_topic), document.numbered("imu").get("imu0", document)
    has_noise = any(key in imu for key in _NOISE_KEYS)
    if not (has_lens(section) or has_noise or any(key in section for key in _RIG_KEYS)):
        raise InputError(
            f"{document.source} is no calibration file: it has no camera_matrix, intrinsics, T_cam_imu or "
            f"IMU noise. {WHICH_FILES}"
        )
    if has_lens(section):
        _check_is_of(section, image_topic)
        pieces.lens = section
    if has_noise:
        densities = [imu.number(key) if key in imu else 0.0 for key in _NOISE_KEYS]
        if min(densities) < 0:
            raise InputError(f"{imu.source} has a negative noise density. Correct it.")
        pieces.imu_noise = ImuNoise(*densities)
    _read_timing(section, pieces)
    _read_transform(section, pieces)


def topics_in(document: Section) -> list[str]:
    """The cameras' and the IMUs' that it names."""
    sections = [document, *document.numbered("cam").values(), *document.numbered("imu").values()]
    return [
        section.text(key) for section in sections for key in (*_TOPIC_KEYS, "imu_topic") if key in section
    ]


def _camera_section(document: Section, image_topic: str) -> Section:
    """Of a chain of cameras, the one that the topic belongs to."""
    cameras, topic = document.numbered("cam"), _bare(image_topic)
    if topic and topic == _bare(document.text("image1_topic")) != _topic_of(document):
        raise InputError(
            f"{image_topic} is the second camera of {document.source}, and only its first is read. "
            f"Map that one, with --set reading.image={document.text('image0_topic')}."
        )
    if len(cameras) < 2 or not topic:
        return next(iter(cameras.values()), document)
    by_topic = [camera for camera in cameras.values() if _topic_of(camera) == topic]
    by_name = [camera for name, camera in cameras.items() if name in topic.split("/")]
    if not (by_topic or by_name):
        raise InputError(
            f"{document.source} describes {', '.join(cameras)}, and none has the rostopic {image_topic}. "
            "Set that rostopic on the right camera, or remove the others."
        )
    return (by_topic or by_name)[0]


def _check_is_of(section: Section, image_topic: str) -> None:
    """Topics get renamed, so only a twin's name counts against a file: left for right, raw for rectified."""
    stated, topic = _topic_of(section), _bare(image_topic)
    twins = len({re.sub(r"\d+|left|right", "#", name) for name in (stated, topic)}) == 1
    beside = stated.rpartition("/")[0] == topic.rpartition("/")[0]
    twins |= beside and is_rectified(stated) != is_rectified(topic)
    if stated and topic and stated != topic and twins:
        raise InputError(
            f"{section.source} is the calibration of /{stated}, but the images are those of {image_topic}. "
            "Map that topic, or pass this one's calibration. If it was only renamed, correct it in the file."
        )


def _topic_of(section: Section) -> str:
    return _bare(section.text(section.first(*_TOPIC_KEYS)))


def _bare(topic: str) -> str:
    return topic.lower().removesuffix("/compressed").strip("/")


def _read_timing(section: Section, pieces: Pieces) -> None:
    if (key := section.first("timeshift_cam_imu", "td")) in section:
        pieces.time_offset_s = section.number(key)
        if abs(pieces.time_offset_s) > _MAX_OFFSET_S:
            raise InputError(f"{key} in {section.source} is {pieces.time_offset_s:g}. Give it in seconds.")
    if "line_delay" in section:
        pieces.line_delay_s = section.number("line_delay")
    elif section.text("rolling_shutter") == "1":
        pieces.line_delay_s = section.number("rolling_shutter_tr") / max(section.number("image_height"), 1)
    if abs(pieces.line_delay_s) > _MAX_LINE_DELAY_S:
        raise InputError(
            f"The rolling shutter in {section.source} has a line_delay of {pieces.line_delay_s:g}. Give the "
            "seconds from one row of the image to the next, such as 3.0e-5."
        )


def _read_transform(section: Section, pieces: Pieces) -> None:
    if stated := _imu_from_camera(section):
        if not np.allclose(stated[0], stated[-1], atol=0.01):
            raise InputError(
                f"T_imu_cam in {section.source} is not the inverse of T_cam_imu. Remove the wrong one."
            )
        pieces.imu_from_camera = stated[0]
    elif "T_BS" in section and "intrinsics" in section:
        pieces.mount_from_camera, pieces.imu_from_camera = section.pose("T_BS"), None
    elif "T_BS" in section:
        if section.word("sensor_type", "imu") != "imu":
            raise InputError(
                f"{section.source} has no intrinsics, and its sensor_type is not imu. "
                "Pass the camera's whole file, or the IMU's."
            )
        pieces.mount_from_imu = section.pose("T_BS")


def _imu_from_camera(section: Section) -> list[Pose]:
    """As often as the section states it."""
    if section.text("estimate_extrinsic") == "2":  # VINS's word for not knowing it
        return []
    stated = [section.pose(key) for key in ("T_imu_cam", "body_T_cam0") if key in section]
    if "T_cam_imu" in section:
        stated.append(invert(section.pose("T_cam_imu")))
    if "extrinsicRotation" in section:
        parts = (
            section.numbers("extrinsicRotation", 9).reshape(3, 3),
            section.numbers("extrinsicTranslation", 3),
        )
        stated.append(checked_pose(f"extrinsicRotation in {section.source}", make_pose(*parts)))
    return stated
