"""Which of a live graph's topics to record. Names are all there is to go by before subscribing."""

from collections.abc import Collection
from itertools import chain, groupby

from cairn_bringup.recordings.bag import Topic
from cairn_bringup.recordings.camera_topics import (
    CAMERA_INFO,
    IMAGES,
    OWN_IMAGES,
    RAW_IMAGE,
    camera_name,
    named_depth,
)
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.recordings.topics import GNSS, IMUS, PRESSURE, TRANSFORMS
from cairn_core.calibration_files import is_rectified
from cairn_core.imu_decoding import accel_beside, imu_names

_SAMPLES = {"imu": IMUS, "pressure": (PRESSURE,), "gnss": (GNSS,)}


def is_a_rigs(topic: Topic) -> bool:
    if topic.msgtype == TRANSFORMS:
        return topic.name.endswith("tf_static")
    kinds = (*IMAGES, CAMERA_INFO, *chain(*_SAMPLES.values()))
    return topic.msgtype in kinds and not topic.name.startswith(OWN_IMAGES)


def choose_small(offered: Collection[Topic], named: ReadingSettings) -> list[Topic]:
    """Of a kind that is not named, every topic: `cairn map` chooses among them."""
    chosen = [topic for topic in offered if topic.msgtype in (CAMERA_INFO, TRANSFORMS)]
    for role, kinds in _SAMPLES.items():
        name = getattr(named, role)
        names = [*imu_names(name), *map(accel_beside, imu_names(name))]
        chosen += [topic for topic in offered if topic.msgtype in kinds and (not name or topic.name in names)]
    return sorted(chosen)


def choose_images(offered: Collection[Topic], named: ReadingSettings) -> dict[str, list[Topic]]:
    """For each camera, the copies of its stream, best first."""
    images = [topic for topic in offered if topic.msgtype in IMAGES and not _is_video(topic)]
    depths = [topic for topic in images if _copy_of(topic, named.depth) or named_depth(topic)]
    colours = [topic for topic in images if topic not in depths and "compressedDepth" not in topic.name]
    if named.image:
        colours = [topic for topic in images if _copy_of(topic, named.image)]
    if named.image or named.depth:
        depths = [topic for topic in depths if _copy_of(topic, named.depth)]
    # JPEG is a tenth of the size. Depth would be PNG, which takes a small board a whole core.
    depths = [topic for topic in depths if not topic.name.endswith("/compressed")]
    ranked = sorted(
        colours + depths,
        key=lambda t: (
            camera_name(t),
            is_rectified(t.name),
            (t.msgtype == RAW_IMAGE) != (t in depths),
            t.name,
        ),
    )
    return {camera: list(copies) for camera, copies in groupby(ranked, camera_name)}


def _copy_of(topic: Topic, name: str) -> bool:
    return bool(name) and topic.name in (name, f"{name}/compressed", f"{name}/compressedDepth")


def _is_video(topic: Topic) -> bool:
    return topic.name.endswith(("/zstd", "/h264", "/theora"))  # transports that Cairn does not decode
