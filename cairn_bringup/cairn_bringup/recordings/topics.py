"""Which of a bag's topics are the rig's. Mapping and replay both ask here."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cairn_bringup.recordings.bag import Bag, Topic
from cairn_bringup.recordings.camera_topics import choose_camera_info, choose_depth, choose_image
from cairn_bringup.recordings.choices import first_named, named, several
from cairn_bringup.recordings.settings import NONE, ReadingSettings
from cairn_core import px4
from cairn_core.calibration import CARRIED_TOPIC, calibrated_topics
from cairn_core.errors import InputError
from cairn_core.imu_decoding import IMU, accel_beside, imu_names, is_accel_alone

IMUS = (IMU, px4.MSGTYPE)
PRESSURE, GNSS = "sensor_msgs/msg/FluidPressure", "sensor_msgs/msg/NavSatFix"
TRANSFORMS = "tf2_msgs/msg/TFMessage"


@dataclass(frozen=True)
class Topics:
    image: Topic
    camera_info: Topic | None
    depth_image: Topic | None
    depth_info: Topic | None
    imu: Topic | None
    gnss: Topic | None
    pressure: Topic | None
    warnings: list[str]

    def sensors(self) -> list[Topic]:
        others = self.image, self.depth_image, self.gnss, self.pressure
        return [topic for topic in others if topic] + imu_topics(self.imu)


def choose_topics(bag: Bag, settings: ReadingSettings, files: Sequence[Path] = ()) -> Topics:
    """The calibration's files may say which camera and IMU they are of."""
    warnings, calibrated = list(bag.warnings), _calibrated_topics(bag, files)
    image = choose_image(bag, settings.image, calibrated, warnings)
    depth = choose_depth(bag, image, settings.depth, warnings)
    info, depth_info = choose_camera_info(bag, image), depth and choose_camera_info(bag, depth)
    # MAVROS also publishes a pitot tube's pressure, and the autopilot's fused position as a fix.
    barometers = [t for t in bag.of_type(PRESSURE) if "diff_pressure" not in t.name]
    return Topics(
        image,
        info,
        depth,
        None if depth_info == info else depth_info,
        choose_imu(bag, settings.imu, calibrated or ()),
        _optional(bag.of_type(GNSS), settings.gnss, warnings),
        _optional(barometers, settings.pressure, warnings),
        warnings,
    )


def carried_texts(bag: Bag) -> list[str]:
    """The calibration files in a bag of Cairn's recorder."""
    topics = [topic for topic in bag.of_type("std_msgs/msg/String") if topic.name == CARRIED_TOPIC]
    return [bag.deserialize(topic, cdr).data for topic, _, cdr in bag.messages(topics)]


def choose_odometry(bag: Bag, name: str) -> Topic | None:
    """Only when asked for, or recorded from Cairn's own input: many bags hold odometry by the way."""
    topics = bag.of_type("nav_msgs/msg/Odometry")
    if name:
        return named(bag, topics, "odometry_in", name)
    return next((topic for topic in topics if topic.name == "/cairn/odometry_in"), None)


def choose_imu(bag: Bag, name: str = "", calibrated: Sequence[str] = ()) -> Topic | None:
    """Of an IMU that comes in halves, the gyro's topic."""
    names = {topic.name for topic in bag.counts}
    imus = [
        topic
        for topic in bag.of_type(*IMUS)
        if not is_accel_alone(topic.name) and accel_beside(topic.name) in ("", *names)
    ]
    if name == NONE:
        return None
    if name:
        found = [other for other in imu_names("/" + name.strip("/")) if other in names]
        return named(bag, imus, "imu", found[0] if found else name)
    # `data` is `data_raw` after a filter, and halves are for when nothing has both.
    imus = [topic for topic in imus if topic.name + "_raw" not in names]
    imus = first_named(imus, [stated + raw for stated in calibrated for raw in ("", "_raw")]) or imus
    imus = [topic for topic in imus if not accel_beside(topic.name)] or imus
    if len(imus) > 1:
        raise several(bag, imus, "imu", "IMUs")
    return imus[0] if imus else None


def imu_topics(imu: Topic | None) -> list[Topic]:
    """With the accelerometer's, if that is apart."""
    return [Topic(name, imu.msgtype) for name in (imu.name, accel_beside(imu.name)) if name] if imu else []


def _calibrated_topics(bag: Bag, files: Sequence[Path]) -> list[str] | None:
    texts = carried_texts(bag)
    with suppress(InputError):  # a bad file is named when the rig is asked for
        return calibrated_topics(files, texts) if files or texts else None
    return []


def _optional(topics: list[Topic], name: str, warnings: list[str]) -> Topic | None:
    """A rig's profile names these sensors whether or not they were recorded."""
    if name:
        found = next((topic for topic in topics if topic.name.strip("/") == name.strip("/")), None)
        if not found and name != NONE:
            warnings.append(f"The bag has no {name}, and is mapped without it.")
        return found
    topics = [topic for topic in topics if "/raw/" in topic.name] or topics
    if len(topics) > 1:
        warnings.append(f"Of {', '.join(topic.name for topic in topics)}, only the first is used.")
    return topics[0] if topics else None
