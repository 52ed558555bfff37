"""Mapping from an autopilot's odometry."""

import json
import signal

import numpy as np
import pytest
from ros_graph import Graph, PlayedRig
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from autopilot import TRUTH, flown, odometry, write_bag
from cairn_bringup.simulator.plan import EPOCH_NS, SHORT
from cairn_core.decoding import stamp_ns
from cairn_core.geometry import make_pose
from cairn_core.ros import qos
from cairn_core.scan import Scan
from cairn_core.tum import read_poses


@pytest.fixture
def graph(tmp_path):
    with Graph(tmp_path) as graph:
        yield graph


def links(messages):
    return {(link.header.frame_id, link.child_frame_id) for m in messages for link in m.transforms}


def test_a_rig_with_no_imu_is_mapped_from_its_odometry_and_a_reset_ends_the_segment(graph, flight):
    jump = make_pose(np.eye(3), np.array([3.0, 0.0, 1.0]))
    messages = flown(10, 6.05, jump)
    messages[:2] = [(0.0, odometry(0.0, np.zeros(7))), (0.1, odometry(0.1, np.full(7, np.nan)))]
    write_bag(graph.folder / "bag", flight, "/cairn/odometry_in", messages, ["/imu/data_raw"])
    tracking = graph.start_node("tracking", "-p", "out:=out", "-r", "image:=/camera/image_raw")
    rig, moving = PlayedRig(graph, graph.folder / "bag"), graph.listen(TFMessage, "/tf")
    fixed = graph.listen(TFMessage, "/tf_static", qos.STATIC_TF)
    rig.connect()
    rig.play(frames=135)

    # The last frame is still waiting for its pose at the pause, and must not open the flight again.
    assert graph.call(Trigger, "pause").success
    rig.play(frames=5)
    tracking.send_signal(signal.SIGINT)
    assert graph.exit_code(tracking) == 0

    assert links(moving) == {("map", "fcu_odom")}
    assert stamp_ns(moving[-1].transforms[0].header.stamp) < EPOCH_NS + 135e9 / SHORT.image_rate_hz
    assert not any("cairn" in child for _, child in links(fixed))
    with Scan(graph.folder / "out") as scan:
        poses, warnings = scan.poses("landed"), scan.note("tracking")["warnings"]
        times_s = np.array([scan.keyframe(row).stamp_ns - EPOCH_NS for row in range(len(poses))]) * 1e-9
    assert poses.closed and sum("outside poses jumped" in warning for warning in warnings) == 1
    assert list(poses.segments) == list(times_s > 6.05) and min(np.bincount(poses.segments)) > 3
    true = TRUTH.world_from_camera(times_s)
    true[times_s > 6.05] = jump @ true[times_s > 6.05]
    assert poses.map_from_camera == pytest.approx(true, abs=0.01)


def test_a_replay_plays_the_named_odometry_and_writes_the_imus_poses(graph, flight):
    messages = flown(100, frame="map")[:700]  # MAVROS's name for its frame
    write_bag(graph.folder / "bag", flight, "/mavros/local_position/odom", messages)
    moving = graph.listen(TFMessage, "/tf")
    process = graph.launch(
        "replay", "bag:=bag", "out:=out", "odometry_in:=/mavros/local_position/odom", "rate:=2"
    )
    assert graph.exit_code(process) == 0, process.said()
    assert "Odometry  700 of 700" in process.said() and not moving
    stamps_ns, poses = read_poses(graph.folder / "out/trajectory.tum")
    assert poses == pytest.approx(TRUTH.motion.pose((stamps_ns - EPOCH_NS) * 1e-9), abs=1e-3)
    assert json.loads((graph.folder / "out/report.json").read_text())["surfels"] > 20_000
