"""A bag's own calibration, together with the files that were named."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cairn_bringup.recordings.bag import Bag, Topic, message_types
from cairn_bringup.recordings.source import WITHOUT_DEPTH
from cairn_bringup.recordings.topics import TRANSFORMS, Topics, carried_texts
from cairn_core.calibration import Calibration
from cairn_core.camera import Camera
from cairn_core.errors import InputError
from cairn_core.imu_decoding import imu_frame
from cairn_core.registration import Registration


class BagCalibration:
    """Raises InputError if it is unusable."""

    def __init__(self, bag: Bag, topics: Topics, files: Sequence[Path]):
        self.carried = carried_texts(bag)
        self._links: dict[tuple[str, str], Any] = {}  # TransformStamped, by parent and child
        self.camera_frame: str = bag.first(topics.image).header.frame_id
        self.imu_frame = imu_frame_of(bag, topics.imu) if topics.imu else None
        self._bag, self._calibration = bag, Calibration(files, topics.image.name, self.carried)
        if topics.camera_info:
            self._calibration.add_camera_info(bag.first(topics.camera_info))
        static = [topic for topic in bag.of_type(TRANSFORMS) if topic.name.endswith("tf_static")]
        self._add_links(_links(bag, static))
        self._calibration.rig(self.camera_frame, None)  # a lens that is lacking is named at once
        try:
            rig = self._calibration.rig(self.camera_frame, self.imu_frame)
        except InputError:  # only now, since it takes a pass through the whole bag
            for topic in static:
                bag.first(topic)  # if they are damaged, that is the cause
            self._add_links(_steady(_links(bag, bag.of_type(TRANSFORMS))))
            rig = self._calibration.rig(self.camera_frame, self.imu_frame)
        self.rig = replace(rig, has_depth=bool(topics.depth_image))
        self.registration = self._registration(rig.camera, topics)

    def serialized_transforms(self) -> bytes:
        """All that are static, in one TFMessage."""
        return bytes(message_types().serialize_cdr(self._tf_message(), TRANSFORMS))

    def check_odometry(self, child_frame: str) -> None:
        self._calibration.child_from_body(child_frame, self.camera_frame, self.imu_frame)

    def _add_links(self, links: Iterable[Any]) -> None:
        self._links |= {(link.header.frame_id, link.child_frame_id): link for link in links}
        self._calibration.add_transforms(self._tf_message())

    def _tf_message(self) -> Any:
        return message_types().types[TRANSFORMS](list(self._links.values()))

    def _registration(self, camera: Camera, topics: Topics) -> Registration | None:
        if not (depth := topics.depth_image):
            return None
        frame = self._bag.first(depth).header.frame_id
        info = topics.depth_info and self._bag.first(topics.depth_info)
        try:
            return self._calibration.registration(camera, self.camera_frame, frame, info, depth.name)
        except InputError as error:
            raise InputError(f"{error} {WITHOUT_DEPTH}") from error


def imu_frame_of(bag: Bag, imu: Topic) -> str:
    return next((imu_frame(imu.msgtype, cdr) for _, _, cdr in bag.messages([imu])), "")


def _links(bag: Bag, topics: list[Topic]) -> Iterator[Any]:
    for topic, _, cdr in bag.messages(topics):
        yield from bag.deserialize(topic, cdr).transforms


def _steady(links: Iterable[Any]) -> list[Any]:
    """ROS 1's tf package repeats its static transforms on /tf. One that ever changes may be a gimbal's."""
    firsts: dict[str, Any] = {}
    moved = set()
    for link in links:
        first = firsts.setdefault(link.child_frame_id, link)
        if (first.header.frame_id, first.transform) != (link.header.frame_id, link.transform):
            moved.add(link.child_frame_id)
    return [link for child, link in firsts.items() if child not in moved]
