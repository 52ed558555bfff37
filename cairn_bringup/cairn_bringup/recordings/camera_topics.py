"""Which of a bag's topics are the camera's, the depth camera's, and their calibrations."""

import re
from collections import defaultdict
from collections.abc import Sequence

from cairn_bringup.recordings.bag import Bag, Topic
from cairn_bringup.recordings.choices import first_named, named, options, several, silences, without_transport
from cairn_bringup.recordings.settings import NONE
from cairn_core.calibration_files import is_rectified
from cairn_core.decoding import decode_frame, is_depth
from cairn_core.depth_images import decode_depth
from cairn_core.errors import InputError

RAW_IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
IMAGES, CAMERA_INFO = (RAW_IMAGE, COMPRESSED_IMAGE), "sensor_msgs/msg/CameraInfo"
OWN_IMAGES = ("/cairn/view", "/cairn/provisional_depth", "/cairn/coverage")
_FULL_RATE = 0.9  # a copy of a camera's topic with a smaller share of its frames was throttled
_STEREO_PAIRS = (("left", "right"), ("infra1", "infra2"))
_INFRARED = re.compile(r"(?<![a-z])(ir(?![a-z])|infra|confidence)")


def camera_name(image: Topic) -> str:
    """The same for all that image_transport and image_proc make of one camera."""
    return re.sub(r"/image(_raw|_rect|_color|_mono)*$", "", without_transport(image.name))


def named_depth(topic: Topic) -> bool:
    name = without_transport(topic.name).lower()
    return "depth" in name and not _INFRARED.search(name)


def choose_image(bag: Bag, name: str, calibrated: Sequence[str] | None, warnings: list[str]) -> Topic:
    """`calibrated` has the topics that calibration files name, and is None if there is no file."""
    images = [topic for topic in _images(bag, name) if not _holds_depth(bag, topic)]
    if not images:
        found = ", ".join(topic.name for topic in bag.counts) or "no messages"
        remedies = silences(topic for topic in bag.silent if topic.msgtype in IMAGES) or [
            "Record a colour or grey sensor_msgs/Image or CompressedImage topic."
        ]
        depths = [
            f"{topic.name} is encoded as depth; a grey camera of 16 bits must publish mono16."
            for topic in _images(bag, name)
            if not named_depth(topic)
        ]
        lack = f"The bag {bag.path} has no camera; it holds {found}."
        raise InputError(" ".join([lack, (depths + remedies)[0], *bag.warnings]))
    if name:
        return named(bag, images, "image", name)
    if stated := first_named(images, calibrated or ()):
        return _best_copy(bag, stated)
    copies = defaultdict(list)
    for topic in images:
        copies[camera_name(topic)].append(topic)
    cameras = [_best_copy(bag, topics) for topics in copies.values()]
    # A file that names no topic could be of any of them.
    evident = _evident(bag, cameras) if calibrated is None else _of_camera(cameras, calibrated)
    if len(evident) > 1:
        raise several(bag, cameras, "image", "cameras")
    if calibrated is None and (others := [camera for camera in cameras if camera not in evident]):
        warnings.append(
            f"Of the bag's cameras, {evident[0].name} is used. For another, give {options(others, 'image')}."
        )
    return evident[0]


def choose_depth(bag: Bag, image: Topic, name: str, warnings: list[str]) -> Topic | None:
    """By its name too: thermal and infrared cameras publish 16UC1 as well."""
    if name == NONE:
        return None
    depths = [topic for topic in _images(bag, name) if _holds_depth(bag, topic)]
    if name:
        return named(bag, depths, "depth", name)
    likely = [topic for topic in depths if named_depth(topic)]
    if depths and not likely:
        warnings.append(
            f"Images that may be depth were not used. If they are, give {options(depths, 'depth')}."
        )
    likely = [topic for topic in likely if _frame(bag, topic) == _frame(bag, image)] or likely
    if len({_frame(bag, topic) for topic in likely}) > 1:
        raise several(bag, likely, "depth", "depth cameras")
    return _best_copy(bag, likely) if likely else None


def choose_camera_info(bag: Bag, image: Topic) -> Topic | None:
    """The one beside the image, as ROS has it; or else one in its frame that is beside no other camera."""
    infos = bag.of_type(CAMERA_INFO)
    matching = [info for info in infos if _namespace(info) == _namespace(image)]
    if len(matching) != 1:
        kind = _holds_depth(bag, image)  # depth shares its lens with an infrared camera
        taken = {_namespace(other) for other in _images(bag) if _holds_depth(bag, other) == kind}
        free = matching or [info for info in infos if _namespace(info) not in taken]
        matching = [info for info in free if _frame(bag, info) == _frame(bag, image)]
    return matching[0] if len(matching) == 1 else None


def _images(bag: Bag, wanted: str = "") -> list[Topic]:
    images = bag.of_type(*IMAGES)
    return [t for t in images if not t.name.startswith(OWN_IMAGES) or t.name == wanted] or images


def _holds_depth(bag: Bag, topic: Topic) -> bool:
    first = bag.first(topic)
    label = first.encoding if topic.msgtype == RAW_IMAGE else first.format
    return is_depth(first) or ("depth" in topic.name and label.startswith("mono16"))


def _evident(bag: Bag, cameras: list[Topic]) -> list[Topic]:
    """Those with a calibration; colour before infrared; and of a stereo pair, the first."""
    cameras = [camera for camera in cameras if choose_camera_info(bag, camera)] or cameras
    cameras = [camera for camera in cameras if not _INFRARED.search(camera.name.lower())] or cameras
    names = [camera_name(camera) for camera in cameras]
    seconds = {name.replace(one, two) for name in names for one, two in _STEREO_PAIRS if one in name}
    return [camera for camera in cameras if camera_name(camera) not in seconds]


def _of_camera(cameras: list[Topic], calibrated: Sequence[str]) -> list[Topic]:
    """The file may name a copy that was not recorded."""
    names = {camera_name(Topic(name, RAW_IMAGE)) for name in calibrated}
    return [camera for camera in cameras if camera_name(camera) in names] or cameras


def _best_copy(bag: Bag, images: list[Topic]) -> Topic:
    if len(images) > 1:
        images = [topic for topic in images if _decodes(bag, topic)] or images
    most = max(bag.counts[topic] for topic in images)
    complete = [topic for topic in images if bag.counts[topic] >= _FULL_RATE * most]
    return min(complete, key=lambda t: (is_rectified(t.name), t.msgtype != RAW_IMAGE, "mono" in t.name))


def _decodes(bag: Bag, image: Topic) -> bool:
    """`ros2 bag record --all` also takes the transports that are empty, or that hold video."""
    try:
        (decode_depth if _holds_depth(bag, image) else decode_frame)(bag.first(image))
    except InputError:
        return False
    return True


def _frame(bag: Bag, topic: Topic) -> str:
    return bag.first(topic).header.frame_id


def _namespace(topic: Topic) -> str:
    return without_transport(topic.name).rpartition("/")[0]
