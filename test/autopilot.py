"""The short flight as an autopilot reports it: the poses of its own `base_link`, in nav_msgs/Odometry."""

import numpy as np
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from cairn_bringup.recordings.bag import Bag, Topic
from cairn_bringup.simulator.plan import SHORT, stamp_ns
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.geometry import make_pose, row_from_pose

TRUTH = Simulation(SHORT)
IMU_FROM_BASE = make_pose(
    Rotation.from_euler("zx", [90, 180], degrees=True).as_matrix(), np.array([0.1, 0, -0.2])
)
_TYPES = get_typestore(Stores.ROS2_JAZZY)


def make(kind, *fields):
    return _TYPES.types[kind.replace("/", "/msg/")](*fields)


def header(time_s, frame):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp_ns(time_s), 10**9)), frame)


def odometry(time_s, row, frame="fcu_odom"):
    at, turn = make("geometry_msgs/Point", *row[:3]), make("geometry_msgs/Quaternion", *row[3:])
    pose = make("geometry_msgs/PoseWithCovariance", make("geometry_msgs/Pose", at, turn), np.zeros(36))
    still = make("geometry_msgs/Twist", *[make("geometry_msgs/Vector3", 0.0, 0.0, 0.0)] * 2)
    twist = make("geometry_msgs/TwistWithCovariance", still, np.zeros(36))
    return make("nav_msgs/Odometry", header(time_s, frame), "base_link", pose, twist)


def flown(rate_hz, reset_s=np.inf, after_from_before=None, frame="fcu_odom"):
    """Pairs of a time and a message."""
    times_s = np.arange(0.004, TRUTH.motion.duration_s, 1 / rate_hz)
    poses = TRUTH.motion.pose(times_s) @ IMU_FROM_BASE
    if after_from_before is not None:
        poses[times_s > reset_s] = after_from_before @ poses[times_s > reset_s]
    return [(t, odometry(t, row, frame)) for t, row in zip(times_s, row_from_pose(poses), strict=True)]


def write_bag(path, flight, topic, messages, without=()):
    """The flight's own bag, with those messages and the link to `base_link`."""
    row = row_from_pose(IMU_FROM_BASE)
    shift, turn = make("geometry_msgs/Vector3", *row[:3]), make("geometry_msgs/Quaternion", *row[3:])
    mount = make("geometry_msgs/Transform", shift, turn)
    link = make("geometry_msgs/TransformStamped", header(0, "imu_link"), "base_link", mount)
    added = [("/tf_static", 0.0, make("tf2_msgs/TFMessage", [link])), *((topic, *pair) for pair in messages)]
    rows = [
        (Topic(name, m.__msgtype__), stamp_ns(time_s), _TYPES.serialize_cdr(m, m.__msgtype__))
        for name, time_s, m in added
    ]
    with Bag(flight / "bag") as bag:
        rows += bag.messages(topic for topic in bag.counts if topic.name not in without)
    with Writer(path, version=8) as writer:
        connections = {
            t: writer.add_connection(*t, typestore=_TYPES) for t in sorted({row[0] for row in rows})
        }
        for topic, time_ns, cdr in sorted(rows, key=lambda row: row[1]):
            writer.write(connections[topic], time_ns, cdr)
