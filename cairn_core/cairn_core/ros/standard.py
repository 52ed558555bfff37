"""Cairn's results as ROS's standard messages, in the forms that RViz draws."""

import cv2
import numpy as np
from geometry_msgs.msg import Point, PoseStamped, Quaternion, Transform, TransformStamped, Vector3
from geometry_msgs.msg import Pose as PoseMsg
from nav_msgs.msg import Odometry as OdometryMsg
from nav_msgs.msg import Path
from sensor_msgs.msg import CompressedImage, Image, PointCloud2, PointField
from std_msgs.msg import Header, UInt8MultiArray

from cairn_core.geometry import row_from_pose
from cairn_core.records import Odometry
from cairn_core.ros.convert import fill, time_to_msg

_POINT = np.dtype([("xyz", "<f4", 3), ("bgr", "u1", 3), ("spare", "u1")])


def header(stamp_ns: int, frame: str) -> Header:
    return Header(stamp=time_to_msg(stamp_ns), frame_id=frame)


def transform_to_msg(parent: Header, child: str, parent_from_child: list[float]) -> TransformStamped:
    """The pose is a row: x y z qx qy qz qw."""
    x, y, z, qx, qy, qz, qw = parent_from_child
    transform = Transform(translation=Vector3(x=x, y=y, z=z), rotation=Quaternion(x=qx, y=qy, z=qz, w=qw))
    return TransformStamped(header=parent, child_frame_id=child, transform=transform)


def odometry_to_msg(odometry: Odometry, odom: Header, body: str, odom_from_body: list[float]) -> OdometryMsg:
    message = OdometryMsg(header=odom, child_frame_id=body)
    message.pose.pose = _pose(odom_from_body)
    linear, angular = message.twist.twist.linear, message.twist.twist.angular
    linear.x, linear.y, linear.z = odometry.velocity_body_m_s.tolist()
    angular.x, angular.y, angular.z = odometry.turn_rate_body_rad_s.tolist()
    return message


def path_to_msg(frame: str, stamps_ns: list[int], frame_from_body: np.ndarray) -> Path:
    rows = zip(stamps_ns, row_from_pose(frame_from_body).tolist(), strict=True)
    poses = [PoseStamped(header=header(stamp_ns, frame), pose=_pose(row)) for stamp_ns, row in rows]
    return Path(header=poses[-1].header, poses=poses)


def cloud_to_msg(head: Header, surfels: np.ndarray) -> PointCloud2:
    points = np.zeros(len(surfels), _POINT)
    points["xyz"], points["bgr"] = surfels["position_m"], surfels["rgb"][:, ::-1]
    fields = [
        PointField(name=name, offset=4 * place, datatype=PointField.FLOAT32, count=1)
        for place, name in enumerate(("x", "y", "z", "rgb"))
    ]
    message = PointCloud2(header=head, fields=fields, height=1, width=len(points), is_dense=True)
    message.point_step, message.row_step = points.itemsize, points.nbytes
    fill(message.data, points)
    return message


def image_to_msg(head: Header, pixels: np.ndarray, encoding: str = "rgb8") -> Image:
    height, width = pixels.shape[:2]
    message = Image(header=head, height=height, width=width, encoding=encoding, step=pixels[0].nbytes)
    fill(message.data, pixels)
    return message


def depth_to_msg(head: Header, depth_m: np.ndarray) -> Image:
    """Where there is none it is NaN, as REP 118 asks."""
    return image_to_msg(head, np.where(depth_m > 0, depth_m, np.float32("nan")), "32FC1")


def jpeg_to_msg(head: Header, rgb: np.ndarray) -> CompressedImage:
    message = CompressedImage(header=head, format="rgb8; jpeg compressed bgr8")
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    fill(message.data, cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 80])[1])
    return message


def bytes_to_msg(packed: bytes) -> UInt8MultiArray:
    message = UInt8MultiArray()
    message.data.frombytes(packed)
    return message


def _pose(row: list[float]) -> PoseMsg:
    x, y, z, qx, qy, qz, qw = row
    return PoseMsg(position=Point(x=x, y=y, z=z), orientation=Quaternion(x=qx, y=qy, z=qz, w=qw))
