"""A bag's measurements and calibration."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from cairn_bringup.recordings.bag import Bag, Topic
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.recordings.source import Sample, Shot, Source, no_imu_message
from cairn_bringup.recordings.topics import Topics, choose_topics
from cairn_core.calibration import Calibration
from cairn_core.decoding import decode_frame, decode_gnss, decode_pressure, decode_serialized_imu, stamp_ns
from cairn_core.errors import InputError


def open_bag(path: Path, files: Sequence[Path], settings: ReadingSettings, needs_imu: bool) -> Source:
    bag = Bag(path)
    topics = choose_topics(bag, settings)
    if needs_imu and not topics.imu:
        raise InputError(no_imu_message(path))
    return Source(
        read_calibration(bag, topics, files).rig(*sensor_frames(bag, topics)),
        bag.counts[topics.image],
        lambda: (_shot(bag, topic, cdr) for topic, _, cdr in bag.messages([topics.image])),
        partial(_samples, bag, topics),
        topics.warnings,
    )


def read_calibration(bag: Bag, topics: Topics, files: Sequence[Path]) -> Calibration:
    calibration = Calibration(files, topics.image.name)
    if topics.camera_info:
        calibration.add_camera_info(bag.first(topics.camera_info))
    for topic, _, cdr in bag.messages(topics.transforms):
        calibration.add_transforms(bag.deserialize(topic, cdr))
    return calibration


def sensor_frames(bag: Bag, topics: Topics) -> tuple[str, str | None]:
    """The camera's, and the IMU's if there is one."""
    imu_frame = bag.first(topics.imu).header.frame_id if topics.imu else None
    return bag.first(topics.image).header.frame_id, imu_frame


def _samples(bag: Bag, topics: Topics) -> Iterator[Sample]:
    for topic, _, cdr in bag.messages(topics.sensors()):
        if topic is topics.imu:
            yield decode_serialized_imu(cdr)
        elif topic is topics.image:
            yield _shot(bag, topic, cdr)
        elif topic is topics.pressure:
            yield decode_pressure(bag.deserialize(topic, cdr))
        elif fix := decode_gnss(bag.deserialize(topic, cdr)):
            yield fix


def _shot(bag: Bag, topic: Topic, cdr: bytes) -> Shot:
    message = bag.deserialize(topic, cdr)
    return Shot(stamp_ns(message.header.stamp), partial(decode_frame, message))
