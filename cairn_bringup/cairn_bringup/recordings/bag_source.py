"""A bag's measurements and calibration."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cairn_bringup.recordings.bag import Bag, Topic
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.recordings.source import (
    WITHOUT_DEPTH,
    DepthShot,
    Sample,
    Shot,
    Source,
    no_imu_message,
    paired,
)
from cairn_bringup.recordings.topics import Topics, choose_topics
from cairn_core.calibration import Calibration
from cairn_core.carried import calibration_with
from cairn_core.decoding import decode_frame, decode_gnss, decode_pressure, decode_serialized_imu, stamp_ns
from cairn_core.depth_images import decode_depth
from cairn_core.errors import InputError
from cairn_core.registration import Registration


def open_bag(path: Path, files: Sequence[Path], settings: ReadingSettings, needs_imu: bool) -> Source:
    bag = Bag(path)
    topics = choose_topics(bag, settings)
    if needs_imu and not (topics.imu or topics.depth_image):
        raise InputError(" ".join([no_imu_message(path), *topics.warnings]))
    calibration, (camera_frame, imu_frame) = read_calibration(bag, topics, files), sensor_frames(bag, topics)
    rig, registration = calibration.rig(camera_frame, imu_frame), None
    if depth := topics.depth_image:
        frame, info = bag.first(depth).header.frame_id, topics.depth_info and bag.first(topics.depth_info)
        try:
            registration = calibration.registration(rig.camera, camera_frame, frame, info, depth.name)
        except InputError as error:
            raise InputError(f"{error} {WITHOUT_DEPTH}") from error
    return Source(
        replace(rig, has_depth=bool(depth)),
        bag.counts[topics.image],
        lambda: (_shot(bag, topic, cdr) for topic, _, cdr in bag.messages([topics.image])),
        lambda: paired(_samples(bag, topics, registration), bool(depth)),
        topics.warnings,
    )


def read_calibration(bag: Bag, topics: Topics, files: Sequence[Path]) -> Calibration:
    texts = [bag.deserialize(topic, cdr).data for topic, _, cdr in bag.messages(topics.calibration)]
    calibration = calibration_with(texts, files, topics.image.name)
    if topics.camera_info:
        calibration.add_camera_info(bag.first(topics.camera_info))
    for topic, _, cdr in bag.messages(topics.transforms):
        calibration.add_transforms(bag.deserialize(topic, cdr))
    return calibration


def sensor_frames(bag: Bag, topics: Topics) -> tuple[str, str | None]:
    """The camera's, and the IMU's if there is one."""
    imu_frame = bag.first(topics.imu).header.frame_id if topics.imu else None
    return bag.first(topics.image).header.frame_id, imu_frame


def _samples(bag: Bag, topics: Topics, registration: Registration | None) -> Iterator[Sample | DepthShot]:
    for topic, _, cdr in bag.messages(topics.sensors()):
        if topic is topics.imu:
            yield decode_serialized_imu(cdr)
        elif topic is topics.image:
            yield _shot(bag, topic, cdr)
        elif registration and topic is topics.depth_image:
            yield _depth_shot(bag.deserialize(topic, cdr), registration)
        elif topic is topics.pressure:
            yield decode_pressure(bag.deserialize(topic, cdr))
        elif fix := decode_gnss(bag.deserialize(topic, cdr)):
            yield fix


def _depth_shot(message: Any, register: Registration) -> DepthShot:
    return DepthShot(stamp_ns(message.header.stamp), lambda: register(decode_depth(message)))


def _shot(bag: Bag, topic: Topic, cdr: bytes) -> Shot:
    message = bag.deserialize(topic, cdr)
    return Shot(stamp_ns(message.header.stamp), partial(decode_frame, message))
