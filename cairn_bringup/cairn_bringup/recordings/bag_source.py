"""A bag's measurements."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from cairn_bringup.recordings.bag import Bag, Record, Topic
from cairn_bringup.recordings.bag_calibration import BagCalibration, imu_frame_of
from cairn_bringup.recordings.choices import silences
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.recordings.source import DepthShot, Sample, Source, no_imu_message, paired
from cairn_bringup.recordings.topics import IMUS, Topics, choose_topics, imu_topics
from cairn_core.decoding import (
    decode_frame,
    decode_gnss,
    decode_pressure,
    pressure_note,
    stamp_ns,
)
from cairn_core.depth_images import decode_depth
from cairn_core.errors import InputError
from cairn_core.imu_decoding import IMU, ImuDecoder, serialize_imu
from cairn_core.measurements import DepthImage, ImuSample, Shot
from cairn_core.pixel_formats import BitDepth

T = TypeVar("T")


def open_bag(path: Path, files: Sequence[Path], settings: ReadingSettings, needs_imu: bool) -> Source:
    bag = Bag(path)
    topics = choose_topics(bag, settings, files)
    if needs_imu and not (topics.imu or topics.depth_image):
        silent = silences(topic for topic in bag.silent if topic.msgtype in IMUS)
        raise InputError(" ".join([no_imu_message(path), *silent, *topics.warnings]))

    @cache
    def calibrated() -> BagCalibration:
        try:
            return BagCalibration(bag, topics, files)
        except InputError as error:  # the part that is lost may have held it
            raise InputError(" ".join([str(error), *bag.warnings])) from error

    warnings = list(topics.warnings)
    if topics.pressure and (note := pressure_note(bag.first(topics.pressure))):
        warnings.append(note)
    return Source(
        lambda: calibrated().rig,
        bag.counts[topics.image],
        lambda: _shots(bag, topics.image),
        lambda: paired(_samples(bag, topics, calibrated, warnings), bool(topics.depth_image)),
        warnings,
        bag,
        topics,
    )


def imu_samples(bag: Bag, imu: Topic | None) -> Iterator[ImuSample]:
    """Of the topic that `choose_imu` gave."""
    decoders = _imu_decoders(imu, ImuDecoder())
    return _decoded(bag, decoders, lambda topic, _, cdr: decoders[topic](cdr), [])


def plain_messages(bag: Bag, topics: Topics, wanted: Iterable[Topic]) -> Iterator[Record]:
    """`bag.messages`, with the IMU's as whole sensor_msgs/Imu. Damage goes to the topics' warnings."""
    decoders = _imu_decoders(topics.imu, ImuDecoder())
    frame = imu_frame_of(bag, topics.imu) if topics.imu else ""

    def plain(topic: Topic, time_ns: int, cdr: bytes) -> list[Record]:
        if not (topics.imu and topic in decoders):
            bag.deserialize(topic, cdr)  # a node's subscription would fail on a damaged one
            return [(topic, time_ns, cdr)]
        samples = decoders[topic](cdr)
        if topic.msgtype == IMU and len(decoders) == 1:
            return [(topic, time_ns, cdr)]
        return [(topics.imu, time_ns, serialize_imu(sample, frame)) for sample in samples]

    return _decoded(bag, {*wanted, *decoders}, plain, topics.warnings)


def _decoded(
    bag: Bag,
    topics: Collection[Topic],
    decode: Callable[[Topic, int, bytes], Sequence[T]],
    warnings: list[str],
) -> Iterator[T]:
    """Messages that are damaged are left out, and at the end counted in a warning."""
    lost = listed = sum(bag.counts[topic] for topic in topics)
    for record in bag.messages(topics):
        try:
            decoded = decode(*record)
        except InputError:
            continue
        lost -= 1
        yield from decoded
    damage = f"{lost:,} of {listed:,} messages are damaged, and were left out. Copy the bag again."
    if lost > 0 and damage not in warnings:
        warnings.append(damage)


def _imu_decoders(imu: Topic | None, decoder: ImuDecoder) -> dict[Topic, Callable[[bytes], list[ImuSample]]]:
    return {topic: decoder.for_topic(*topic) for topic in imu_topics(imu)}


def _samples(
    bag: Bag, topics: Topics, calibrated: Callable[[], BagCalibration], warnings: list[str]
) -> Iterator[Sample | DepthShot]:
    imu_decoder, bit_depth = ImuDecoder(), BitDepth()
    decoders = _imu_decoders(topics.imu, imu_decoder)

    def decode(topic: Topic, _: int, cdr: bytes) -> Sequence[Sample | DepthShot]:
        if topic in decoders:
            return decoders[topic](cdr)
        message = bag.deserialize(topic, cdr)
        if topic is topics.image:
            return [_shot(message, bit_depth)]
        if topic is topics.depth_image:
            return [DepthShot(stamp_ns(message.header.stamp), partial(_depth, message, calibrated))]
        sample = decode_pressure(message) if topic is topics.pressure else decode_gnss(message)
        return [sample] if sample else []

    yield from _decoded(bag, topics.sensors(), decode, warnings)
    warnings += [warning for warning in imu_decoder.warnings() if warning not in warnings]


def _depth(message: Any, calibrated: Callable[[], BagCalibration]) -> DepthImage:
    register = calibrated().registration
    assert register
    return register(decode_depth(message))


def _shots(bag: Bag, image: Topic) -> Iterator[Shot]:
    bit_depth = BitDepth()
    return _decoded(bag, [image], lambda _, __, cdr: [_shot(bag.deserialize(image, cdr), bit_depth)], [])


def _shot(message: Any, bit_depth: BitDepth) -> Shot:
    return Shot(stamp_ns(message.header.stamp), partial(decode_frame, message, bit_depth))
