"""Which of a bag's topics are the rig's. Mapping and replay both ask here."""

import re
from dataclasses import dataclass

from cairn_bringup.recordings.bag import Bag, Topic
from cairn_bringup.recordings.settings import NO_DEPTH, NO_IMU, NONE, ReadingSettings
from cairn_core import px4
from cairn_core.calibration import CARRIED_TOPIC
from cairn_core.calibration_files import is_rectified
from cairn_core.decoding import is_depth
from cairn_core.errors import InputError
from cairn_core.imu_decoding import IMU, accel_beside, imu_names, is_accel_alone

RAW_IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
OWN_IMAGES = ("/cairn/view", "/cairn/provisional_depth", "/cairn/coverage")
_FULL_RATE = 0.9  # a copy of a camera's topic with a smaller share of its frames was throttled


@dataclass(frozen=True)
class Topics:
    image: Topic
    camera_info: Topic | None
    depth_image: Topic | None
    depth_info: Topic | None
    imu: Topic | None
    gnss: Topic | None
    pressure: Topic | None
    transforms: list[Topic]  # static ones
    calibration: list[Topic]  # of files, in a bag of Cairn's recorder
    warnings: list[str]

    def sensors(self) -> list[Topic]:
        others = self.image, self.depth_image, self.gnss, self.pressure
        return [topic for topic in others if topic] + imu_topics(self.imu)

    def all(self) -> list[Topic]:
        infos = [info for info in (self.camera_info, self.depth_info) if info]
        return self.sensors() + infos + self.transforms + self.calibration


def choose_topics(bag: Bag, settings: ReadingSettings) -> Topics:
    images = _of_type(bag, RAW_IMAGE, COMPRESSED_IMAGE)
    images = [t for t in images if not t.name.startswith(OWN_IMAGES) or t.name == settings.image] or images
    depths = [topic for topic in images if _holds_depth(bag, topic)]
    image = _choose_image(bag, [topic for topic in images if topic not in depths], settings.image)
    warnings = list(bag.warnings)
    depth = _choose_depth(bag, depths, image, settings.depth, warnings)
    info, depth_info = _choose_camera_info(bag, image), depth and _choose_camera_info(bag, depth)
    # MAVROS also publishes a pitot tube's pressure, and the autopilot's fused position as a fix.
    barometers = [t for t in _of_type(bag, "sensor_msgs/msg/FluidPressure") if "diff_pressure" not in t.name]
    receivers = _of_type(bag, "sensor_msgs/msg/NavSatFix")
    return Topics(
        image,
        info,
        depth,
        None if depth_info == info else depth_info,
        choose_imu(bag, settings.imu),
        _optional(receivers, settings.gnss, warnings),
        _optional(barometers, settings.pressure, warnings),
        [topic for topic in _of_type(bag, "tf2_msgs/msg/TFMessage") if topic.name.endswith("tf_static")],
        [topic for topic in _of_type(bag, "std_msgs/msg/String") if topic.name == CARRIED_TOPIC],
        warnings,
    )


def choose_odometry(bag: Bag, name: str) -> Topic | None:
    """Only when asked for, or recorded from Cairn's own input: many bags hold odometry by the way."""
    topics = _of_type(bag, "nav_msgs/msg/Odometry")
    if name:
        return _named(bag, topics, "odometry_in", name)
    return next((topic for topic in topics if topic.name == "/cairn/odometry_in"), None)


def _choose_image(bag: Bag, images: list[Topic], name: str) -> Topic:
    if not images:
        found = ", ".join(topic.name for topic in bag.counts) or "no messages"
        raise InputError(
            f"The bag {bag.path} has no camera; it holds {found}. "
            "Record a colour or grey sensor_msgs/Image or CompressedImage topic."
        )
    if name:
        return _named(bag, images, "image", name)
    if len({camera_name(topic) for topic in images}) > 1:
        raise _several(bag, images, "image", "cameras")
    return _best_copy(bag, images)


def _holds_depth(bag: Bag, topic: Topic) -> bool:
    first = bag.first(topic)
    return is_depth(first) or ("depth" in topic.name and getattr(first, "encoding", "") == "mono16")


def named_depth(topic: Topic) -> bool:
    name = topic.name.removesuffix("/compressedDepth").lower()
    return "depth" in name and not re.search(r"(?<![a-z])(ir(?![a-z])|infra|confidence)", name)


def _choose_depth(
    bag: Bag, depths: list[Topic], image: Topic, name: str, warnings: list[str]
) -> Topic | None:
    """By its name too: thermal and infrared cameras publish 16UC1 as well."""
    if name:
        return None if name == NO_DEPTH else _named(bag, depths, "depth", name)
    named = [topic for topic in depths if named_depth(topic)]
    if depths and not named:
        warnings.append(
            f"Images that may be depth were not used. If they are, give {_choices(depths, 'depth')}."
        )
    frames = {topic: bag.first(topic).header.frame_id for topic in (image, *named)}
    named = [topic for topic in named if frames[topic] == frames[image]] or named
    if len({frames[topic] for topic in named}) > 1:
        raise _several(bag, named, "depth", "depth cameras")
    return _best_copy(bag, named) if named else None


def _best_copy(bag: Bag, images: list[Topic]) -> Topic:
    most = max(bag.counts[topic] for topic in images)
    complete = [topic for topic in images if bag.counts[topic] >= _FULL_RATE * most]
    return min(complete, key=lambda t: (is_rectified(t.name), t.msgtype != RAW_IMAGE, "mono" in t.name))


def camera_name(image: Topic) -> str:
    """The same for all that image_transport and image_proc make of one camera."""
    return re.sub(r"(/image(_raw|_rect|_color|_mono)*)?(/compressed)?$", "", image.name, count=1)


def _choose_camera_info(bag: Bag, image: Topic) -> Topic | None:
    """The one beside the image, as ROS has it, or else the one in the image's frame."""
    infos = _of_type(bag, "sensor_msgs/msg/CameraInfo")
    namespace = re.sub("/compressed(Depth)?$", "", image.name).rpartition("/")[0]
    matching = [topic for topic in infos if topic.name.rpartition("/")[0] == namespace]
    if len(matching) != 1:
        frame = bag.first(image).header.frame_id
        matching = [topic for topic in matching or infos if bag.first(topic).header.frame_id == frame]
    return matching[0] if len(matching) == 1 else None


def choose_imu(bag: Bag, name: str = "") -> Topic | None:
    """Of an IMU that comes in halves, the gyro's topic."""
    names = {topic.name for topic in bag.counts}
    imus = [
        topic
        for topic in _of_type(bag, IMU, px4.MSGTYPE)
        if not is_accel_alone(topic.name) and accel_beside(topic.name) in ("", *names)
    ]
    if name == NO_IMU:
        return None
    if name:
        found = [other for other in imu_names("/" + name.strip("/")) if other in names]
        return _named(bag, imus, "imu", found[0] if found else name)
    # `data` is `data_raw` after a filter, and halves are for when nothing has both.
    imus = [topic for topic in imus if topic.name + "_raw" not in names]
    imus = [topic for topic in imus if not accel_beside(topic.name)] or imus
    if len(imus) > 1:
        raise _several(bag, imus, "imu", "IMUs")
    return imus[0] if imus else None


def imu_topics(imu: Topic | None) -> list[Topic]:
    """With the accelerometer's, if that is apart."""
    return [Topic(name, imu.msgtype) for name in (imu.name, accel_beside(imu.name)) if name] if imu else []


def _of_type(bag: Bag, *msgtypes: str) -> list[Topic]:
    return sorted(topic for topic in bag.counts if topic.msgtype in msgtypes)


def _optional(topics: list[Topic], name: str, warnings: list[str]) -> Topic | None:
    """A rig's profile names these sensors whether or not they were recorded."""
    if name:
        named = next((topic for topic in topics if topic.name.strip("/") == name.strip("/")), None)
        if not named and name != NONE:
            warnings.append(f"The bag has no {name}, and is mapped without it.")
        return named
    topics = [topic for topic in topics if "/raw/" in topic.name] or topics
    if len(topics) > 1:
        warnings.append(f"Of {', '.join(topic.name for topic in topics)}, only the first is used.")
    return topics[0] if topics else None


def _named(bag: Bag, topics: list[Topic], setting: str, name: str) -> Topic:
    by_name = {topic.name.strip("/"): topic for topic in topics}
    for transport in ("", "/compressed", "/compressedDepth"):
        if topic := by_name.get(name.strip("/") + transport):
            return topic
    remedy = f"Choose one: {_choices(topics, setting)}" if topics else "It has none, so leave the setting out"
    raise InputError(f"The bag {bag.path} has no {setting} topic {name}. {remedy}.")


def _several(bag: Bag, topics: list[Topic], setting: str, what: str) -> InputError:
    return InputError(f"The bag {bag.path} has several {what}. Choose one: {_choices(topics, setting)}.")


def _choices(topics: list[Topic], setting: str) -> str:
    return " or ".join(f"--set reading.{setting}={topic.name}" for topic in topics)
