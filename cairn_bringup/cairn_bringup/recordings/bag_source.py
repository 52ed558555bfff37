"""A bag's measurements."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from cairn_bringup.recordings.bag import Bag, Record, Topic
from cairn_bringup.recordings.bag_calibration import BagCalibration, imu_frame_of
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.recordings.source import DepthShot, Sample, Source, no_imu_message, paired
from cairn_bringup.recordings.topics import Topics, choose_topics, imu_topics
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


def open_bag(path: Path, files: Sequence[Path], settings: ReadingSettings, needs_imu: bool) -> Source:
    bag = Bag(path)
    topics = choose_topics(bag, settings, files)
    if needs_imu and not (topics.imu or topics.depth_image):
        raise InputError(" ".join([no_imu_message(path), *topics.warnings]))
    calibrated, warnings = cache(lambda: BagCalibration(bag, topics, files)), list(topics.warnings)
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
    for topic, _, cdr in bag.messages(decoders):
        with suppress(InputError):
            yield from decoders[topic](cdr)


def plain_messages(bag: Bag, topics: Topics, wanted: Iterable[Topic]) -> Iterator[Record]:
    """`bag.messages`, with the IMU's as whole sensor_msgs/Imu, whatever they were."""
    if not topics.imu or (topics.imu.msgtype == IMU and len(imu_topics(topics.imu)) == 1):
        yield from bag.messages(wanted)
        return
    decoders = _imu_decoders(topics.imu, ImuDecoder())
    frame = imu_frame_of(bag, topics.imu)
    for topic, time_ns, cdr in bag.messages({*wanted, *decoders}):
        if topic in decoders:
            with suppress(InputError):
                yield from ((topics.imu, time_ns, serialize_imu(s, frame)) for s in decoders[topic](cdr))
        else:
            yield topic, time_ns, cdr


def _imu_decoders(imu: Topic | None, decoder: ImuDecoder) -> dict[Topic, Callable[[bytes], list[ImuSample]]]:
    return {topic: decoder.for_topic(*topic) for topic in imu_topics(imu)}


def _samples(
    bag: Bag, topics: Topics, calibrated: Callable[[], BagCalibration], warnings: list[str]
) -> Iterator[Sample | DepthShot]:
    imu_decoder, bit_depth = ImuDecoder(), BitDepth()
    decoders = _imu_decoders(topics.imu, imu_decoder)

    def decode(topic: Topic, cdr: bytes) -> list[Sample | DepthShot]:
        message = bag.deserialize(topic, cdr)
        if topic is topics.image:
            return [_shot(message, bit_depth)]
        if topic is topics.depth_image:
            return [DepthShot(stamp_ns(message.header.stamp), partial(_depth, message, calibrated))]
        sample = decode_pressure(message) if topic is topics.pressure else decode_gnss(message)
        return [sample] if sample else []

    lost = listed = sum(bag.counts[topic] for topic in topics.sensors())
    for topic, _, cdr in bag.messages(topics.sensors()):
        try:
            samples = decoders[topic](cdr) if topic in decoders else decode(topic, cdr)
        except InputError:
            continue
        lost -= 1
        yield from samples
    damage = (
        f"{lost:,} of the sensors' {listed:,} messages are damaged, and were left out. Copy the bag again."
    )
    warnings += [new for new in imu_decoder.warnings() + [damage] * (lost > 0) if new not in warnings]


def _depth(message: Any, calibrated: Callable[[], BagCalibration]) -> DepthImage:
    register = calibrated().registration
    assert register
    return register(decode_depth(message))


def _shots(bag: Bag, image: Topic) -> Iterator[Shot]:
    bit_depth = BitDepth()
    for _, _, cdr in bag.messages([image]):
        with suppress(InputError):
            yield _shot(bag.deserialize(image, cdr), bit_depth)


def _shot(message: Any, bit_depth: BitDepth) -> Shot:
    return Shot(stamp_ns(message.header.stamp), partial(decode_frame, message, bit_depth))
