"""A rig with a depth camera, through the live nodes."""

import json
import signal
from dataclasses import replace

import numpy as np
import pytest
from ros_graph import Graph, PlayedRig
from std_srvs.srv import Trigger

from cairn_bringup.simulator.faults import DepthCamera
from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.plan import SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.scan import Scan
from cairn_core.tum import read_poses

PLAN = replace(
    SHORT,
    wall_width_m=9.0,
    wall_height_m=4.5,
    distance_m=2.5,
    rest_s=0.5,
    image_size=(320, 240),
    depth_camera=DepthCamera(delay_s=0.008),
)
IMAGE, DEPTH = "/camera/image_raw/compressed", "/camera/aligned_depth/image_raw"


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    write_flight(folder := tmp_path_factory.mktemp("kinect"), PLAN)
    return folder / "bag"


@pytest.fixture
def graph(tmp_path):
    with Graph(tmp_path) as graph:
        yield graph


def span_m(positions_m):
    return np.linalg.norm(positions_m[-1] - positions_m[0])


def test_a_replay_maps_from_depth_with_no_imu(graph, bag):
    process = graph.launch("replay", f"bag:={bag}", "out:=out", "imu:=none")
    assert graph.exit_code(process) == 0, process.said()
    report = json.loads((graph.folder / "out/report.json").read_text())
    assert report["surfels"] > 20_000 and report["segments"] == 1
    assert not any("depth image" in warning for warning in report["warnings"])
    stamps_ns, poses = read_poses(graph.folder / "out/trajectory.tum")
    true = Simulation(PLAN).world_from_camera(stamps_ns % 10**11 * 1e-9)
    assert span_m(poses[:, :3, 3]) == pytest.approx(span_m(true[:, :3, 3]), rel=0.03)


def test_rgbd_waits_for_depth_then_maps_with_the_imu(graph, bag):
    process = graph.launch(
        "rgbd", "out:=out", f"image:={IMAGE}", f"depth_image:={DEPTH}", "imu:=/imu/data_raw"
    )
    graph.until(lambda: f"Nothing publishes Image or CompressedImage on {DEPTH}" in process.said())
    rig = PlayedRig(graph, bag)
    rig.connect()
    rig.play(frames=75)
    assert graph.call(Trigger, "pause").success
    graph.until(lambda: graph.figure("fusion", "samples") > 0)
    process.send_signal(signal.SIGINT)
    assert graph.exit_code(process) == 0
    with Scan(graph.folder / "out") as scan:
        assert scan.rig().has_depth and scan.rig().has_imu and scan.note("tracking")["frames"] == 75


def test_depth_that_never_meets_a_frame_is_named(graph, bag):
    tracking = graph.start_node("tracking", "-r", f"image:={IMAGE}", "-r", f"depth_image:={DEPTH}")
    rig = PlayedRig(graph, bag, without=["/imu/data_raw"])
    # Another clock: the third byte of the stamp's seconds differs.
    rig.messages = [(name, cdr[:6] + b"\0" + cdr[7:] if DEPTH in name else cdr) for name, cdr in rig.messages]
    rig.connect()
    rig.play(frames=50)
    graph.until(lambda: "do not meet the camera's" in tracking.said())
