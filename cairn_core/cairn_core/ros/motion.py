"""Publishes where the drone is and has been: `odometry`, `path` and TF.

The body and the camera get frames of Cairn's own, so that none of the rig's gains a second parent. With
outside odometry, its own frame takes the place of `odom`, and `map -> odom` is Cairn's only link.
"""

import numpy as np
from nav_msgs.msg import Odometry as OdometryMsg
from nav_msgs.msg import Path
from tf2_msgs.msg import TFMessage

from cairn_core.errors import InputError
from cairn_core.geometry import Pose, invert, row_from_pose
from cairn_core.records import Keyframe, KeyframePoses, Odometry
from cairn_core.ros import parameters, qos
from cairn_core.ros.inlet import no_events
from cairn_core.ros.running import CairnNode
from cairn_core.ros.standard import header, odometry_to_msg, path_to_msg, transform_to_msg

_PATH_POSES = 200  # each costs 30 microseconds of the tracking thread, every time that the path is sent


class MotionPublisher:
    def __init__(self, node: CairnNode):
        names = [parameters.frame(node, role) for role in ("map", "odom", "body", "camera")]
        if len(set(names) - {""}) < len(names):
            raise InputError(f"The frames {names} must have four different names. Rename one.")
        self._map, self._odom, self._body, self._camera = names
        self._node = node
        self._odometry = node.create_publisher(OdometryMsg, "odometry", qos.STREAM)
        self._path = node.create_publisher(Path, "path", qos.LATEST)
        self._tf = node.create_publisher(TFMessage, "/tf", qos.STREAM)
        self._tf_static = node.create_publisher(TFMessage, "/tf_static", qos.LATEST)
        self._camera_from_body = np.eye(4)
        self._outside = False
        self._unsent_mount: Pose | None = None
        self._stamps_ns: dict[int, int] = {}  # by keyframe
        self._first = 0  # of this flight's keyframes
        self._unsent: KeyframePoses | None = None
        node.create_subscription(
            TFMessage, "/tf_static", self._check_parents, qos.STATIC_TF, event_callbacks=no_events()
        )
        node.create_timer(1.0, self._send_path)

    def mount(self, body_from_camera: Pose, outside_frame: str | None, first_keyframe: int) -> None:
        """The link is sent with the first pose: until then, outside odometry may still appear."""
        self._first = first_keyframe
        self._outside, self._odom = outside_frame is not None, outside_frame or self._odom
        self._unsent_mount = None if self._outside else body_from_camera

    def move(self, odometry: Odometry) -> None:
        rows = row_from_pose(np.array([odometry.map_from_odom, odometry.odom_from_body])).tolist()
        odom = header(odometry.stamp_ns, self._odom)
        links = [] if self._outside else [transform_to_msg(odom, self._body, rows[1])]
        if self._odom != self._map:  # MAVROS calls its frame `map` too, and outside poses are never moved
            links.insert(0, transform_to_msg(header(odometry.stamp_ns, self._map), self._odom, rows[0]))
        if self._unsent_mount is not None:
            row, self._unsent_mount = row_from_pose(self._unsent_mount).tolist(), None
            link = transform_to_msg(header(0, self._body), self._camera, row)
            self._tf_static.publish(TFMessage(transforms=[link]))
        if links:
            self._tf.publish(TFMessage(transforms=links))  # first, so that RViz can place what follows
        self._odometry.publish(odometry_to_msg(odometry, odom, self._body, rows[1]))

    def extend_path(self, keyframes: list[Keyframe], poses: KeyframePoses, body_from_camera: Pose) -> None:
        self._stamps_ns |= {keyframe.key.keyframe: keyframe.stamp_ns for keyframe in keyframes}
        self._unsent, self._camera_from_body = poses, invert(body_from_camera)

    def clear_path(self) -> None:
        """The topic is latched, so it would go on showing a scan that was left."""
        self._unsent = None
        self._path.publish(Path(header=header(0, self._map)))

    def _send_path(self) -> None:
        poses = self._unsent
        if poses and (poses.closed or self._path.get_subscription_count()):
            flown = np.flatnonzero(poses.segments == poses.segments[-1])
            flown = flown[flown >= self._first]
            shown = flown[np.linspace(0, len(flown) - 1, min(len(flown), _PATH_POSES)).round().astype(int)]
            map_from_body = poses.map_from_camera[shown] @ self._camera_from_body
            self._path.publish(path_to_msg(self._map, [self._stamps_ns[i] for i in shown], map_from_body))
            self._unsent = None

    def _check_parents(self, message: TFMessage) -> None:
        ours = {self._odom: self._map, self._body: self._odom, self._camera: self._body}
        for link in message.transforms:
            parent, child = link.header.frame_id, link.child_frame_id
            if ours.get(child, parent) != parent:
                self._node.warn_once(
                    f"The frame {child} has two parents: the rig's {parent} and Cairn's {ours[child]}. "
                    "Give Cairn's another name, with odom_frame:=, body_frame:= or camera_frame:=."
                )
