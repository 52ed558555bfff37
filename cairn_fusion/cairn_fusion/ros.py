"""The topics of fusion's that are for people to look at. Each costs nothing while nobody subscribes."""

import json
import time

import cv2
import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header, String, UInt8MultiArray

from cairn_core.coverage.following import Follower
from cairn_core.coverage.picture import annotated
from cairn_core.coverage.plain import THUMBNAIL, Photos
from cairn_core.coverage.sheet import sheet
from cairn_core.coverage.wall import Coverage
from cairn_core.records import NO_VIEW, DepthFrame, KeyframePoses
from cairn_core.ros import parameters, qos
from cairn_core.ros.standard import bytes_to_msg, cloud_to_msg, header, image_to_msg
from cairn_core.sketch import pack_sketch
from cairn_core.surfels import join
from cairn_core.walls import up_direction
from cairn_fusion.fusion import Fusion

_TOPICS = {"cloud": PointCloud2, "coverage": Image, "coverage/walls": String, "cloud/sketch": UInt8MultiArray}
# However often `send` is called. The last two may cross the link of a split graph.
_PERIODS_S = {"cloud": 0.45, "coverage": 0.9, "coverage/walls": 0.9, "cloud/sketch": 4.9}
_GLIMPSE_POINTS = 5_000
_SKETCH_POINTS = 40_000
_NO_WALL = np.full((48, 64, 3), 255, np.uint8)


class Displays:
    def __init__(self, node: Node):
        self.stale = False  # the map has changed since `send` was last called
        self.stored_lens = NO_VIEW  # for a resumed map, until its first depth frame
        self.thumbnails: dict[int, np.ndarray] = {}  # by keyframe, of this scan
        self._map_frame = parameters.frame(node, "map")
        self._publishers = {
            name: node.create_publisher(kind, name, qos.LATEST) for name, kind in _TOPICS.items()
        }
        self._unsent: set[str] = set()
        self._due_s = dict.fromkeys(_TOPICS, 0.0)
        self._follower, self._followed = Follower(), (0, 0)
        self._pictured = self._hidden = False
        self._sheets: dict[int, tuple[Coverage, dict]] = {}

    def glance_at(self, frame: DepthFrame) -> None:
        if frame.rgb.size:
            self.thumbnails[frame.key.keyframe] = cv2.resize(
                frame.rgb, THUMBNAIL, interpolation=cv2.INTER_AREA
            )

    def send(self, fusion: Fusion, poses: KeyframePoses, stamp_ns: int, unwatched: bool = False) -> None:
        """With `unwatched` even if nobody subscribes, for whoever comes later."""
        if self._hidden or not len(poses) or not (due := self._take_due(unwatched)):
            return
        surfels, head = fusion.cloud(), header(stamp_ns, self._map_frame)
        if "cloud" in due:
            shown = surfels if poses.closed else join([surfels, fusion.glimpse(_GLIMPSE_POINTS)])
            if len(shown):
                self._publishers["cloud"].publish(cloud_to_msg(head, shown))
        segment, cameras, surfels = _part_to_plan_on(fusion, poses, surfels)
        if "cloud/sketch" in due:
            packed = pack_sketch(surfels, up_direction(cameras), _SKETCH_POINTS)
            self._publishers["cloud/sketch"].publish(bytes_to_msg(packed))
        if due & {"coverage", "coverage/walls"}:
            self._follow(poses.scan, segment)
            lens = fusion.view if fusion.view.width else self.stored_lens
            self._follower.update(surfels, cameras, lens, self._photos(poses, segment), poses.closed)
        if "coverage" in due:
            self._send_picture(head, poses)
        if "coverage/walls" in due:
            self._send_walls(poses, cameras)

    def hide(self, hidden: bool, poses: KeyframePoses, stamp_ns: int) -> None:
        """While it is hidden, every topic shows an empty map."""
        if hidden and not self._hidden:
            head, self._follower = header(stamp_ns, self._map_frame), Follower()
            self._publishers["cloud"].publish(cloud_to_msg(head, join([])))
            self._publishers["cloud/sketch"].publish(bytes_to_msg(b""))
            self._send_picture(head, poses)
            self._send_walls(poses, poses.map_from_camera)
        self.stale, self._hidden = self.stale or hidden != self._hidden, hidden

    def _take_due(self, unwatched: bool) -> set[str]:
        self._unsent, self.stale = set(_TOPICS) if self.stale else self._unsent, False
        now_s = time.monotonic()
        due = {
            name
            for name in self._unsent
            if unwatched or (now_s >= self._due_s[name] and self._publishers[name].get_subscription_count())
        }
        self._unsent -= due
        self._due_s |= {name: now_s + _PERIODS_S[name] for name in due}
        return due

    def _follow(self, scan: int, segment: int) -> None:
        if self._followed != (scan, segment):
            self._follower, self._followed = Follower(), (scan, segment)

    def _photos(self, poses: KeyframePoses, segment: int) -> Photos:
        keyframes = [keyframe for keyframe in self.thumbnails if poses.lists(keyframe, segment)]
        return Photos(poses.map_from_camera[keyframes], lambda row: self.thumbnails[keyframes[row]])

    def _send_picture(self, head: Header, poses: KeyframePoses) -> None:
        """Blank once a new scan or segment has no wall yet, and not before the first wall."""
        if (faced := self._follower.faced) is not None:
            here_m = poses.map_from_camera[-1, :3, 3] if poses.segments[-1] == self._followed[1] else None
            picture = annotated(self._follower.coverages[faced], drone_map_m=here_m)
            self._publishers["coverage"].publish(image_to_msg(head, picture))
            self._pictured = True
        elif self._pictured:
            self._publishers["coverage"].publish(image_to_msg(head, _NO_WALL))

    def _send_walls(self, poses: KeyframePoses, cameras: np.ndarray) -> None:
        made, self._sheets = self._sheets, {}
        for number, coverage in self._follower.coverages.items():
            unchanged = number in made and made[number][0] is coverage
            self._sheets[number] = made[number] if unchanged else (coverage, sheet(coverage, cameras))
        walls = {
            "walls": {number: data for number, (_, data) in self._sheets.items()},
            "scan": poses.scan,
            "faced": self._follower.faced,
            "parts": len(np.unique(poses.segments)),
            # After a loss of tracking the drone is in a new segment, and has no place on these walls.
            "placed": bool(poses.segments[-1] == self._followed[1]),
        }
        self._publishers["coverage/walls"].publish(String(data=json.dumps(walls, separators=(",", ":"))))


def _part_to_plan_on(
    fusion: Fusion, poses: KeyframePoses, flown: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray]:
    """A segment, its cameras and its cloud. `flown` is the cloud of the one being flown.

    A landing often ends in a scrap of its own, and the next battery is planned on the main map.
    """
    segments = poses.segments[: max(fusion.newest.keyframe, 0) + 1]
    segment = int(np.bincount(segments).argmax() if poses.closed else segments[-1])
    members = np.flatnonzero(segments == segment)
    cloud = flown if segment == segments[-1] else fusion.cloud(int(members[0]))
    return segment, poses.map_from_camera[members], cloud
