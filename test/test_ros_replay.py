"""`cairn launch`, as users run it."""

import dataclasses
import json
import os
import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from ros_graph import Graph, kill, session_members
from nav_msgs.msg import Odometry, Path
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, PointCloud2
from tf2_msgs.msg import TFMessage

from cairn_bringup import SHARE
from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.plan import SHORT
from cairn_core.decoding import stamp_ns
from cairn_core.geometry import pose_from_row
from cairn_core.ros import qos
from cairn_core.scan import Scan

RVIZ = yaml.safe_load((SHARE / "config/cairn.rviz").read_text())["Visualization Manager"]
KINDS = {"PointCloud2": PointCloud2, "Path": Path, "Odometry": Odometry, "Image": Image}


@pytest.fixture
def graph(tmp_path):
    with Graph(tmp_path) as graph:
        yield graph


def watch_as_rviz(graph):
    shown = {}
    for display in RVIZ["Displays"]:
        kind = display["Class"].removeprefix("rviz_default_plugins/")
        if topic := display.get("Topic"):
            terms = QoSProfile(
                depth=topic["Depth"],
                reliability=ReliabilityPolicy[topic["Reliability Policy"].upper().replace(" ", "_")],
                durability=DurabilityPolicy[topic["Durability Policy"].upper().replace(" ", "_")],
            )
            shown[display["Name"]] = graph.listen(KINDS[kind], topic["Value"], terms)
        elif kind == "TF":
            shown["tf"] = graph.listen(TFMessage, "/tf")
            shown["tf_static"] = graph.listen(TFMessage, "/tf_static", qos.STATIC_TF)
    return shown


@pytest.fixture(scope="module")
def replay(flight, tmp_path_factory):
    """One replay, which a viewer joins once mapping has begun."""
    folder = tmp_path_factory.mktemp("replay")
    (folder / "my bag").symlink_to(flight / "bag")
    (folder / "settings.yaml").write_text("render: {width_px: 320}\ntracking: {corners: 140}")
    with Graph(folder) as graph:
        process = graph.launch("replay", "bag:=my bag", "out:=08", "config:=settings.yaml", "model:=none")
        graph.until((folder / "08/scan.db").exists)
        shown, clock = watch_as_rviz(graph), graph.listen(Clock, "/clock")
        graph.exit_code(process)
        assert process.returncode == 0, process.said()
    return SimpleNamespace(out=folder / "08", process=process, shown=shown, clock=clock)


def test_a_replay_loses_no_sample_and_leaves_a_finished_scan(replay, flight):
    report, truth = json.loads((replay.out / "report.json").read_text()), np.loadtxt(flight / "truth.tum")
    assert report["imu_samples"] == len(truth)
    assert f"{len(truth)} of {len(truth)} samples" in replay.process.said()
    assert report["surfels"] > 50_000
    assert all(report["cpu_s"][stage] > 0 for stage in ("tracking", "depth", "fusion"))
    with Scan(replay.out) as scan:
        assert scan.note("final") and scan.note("fusion")["newest"] == report["keyframes"] - 1
        assert scan.note("settings.tracking")["corners"] == 140
    flown = np.loadtxt(replay.out / "trajectory.tum")
    true_m = truth[np.searchsorted(truth[:, 0], flown[[0, -1], 0] - 1e-3), 1:4]
    flown_m, true_m = np.linalg.norm(flown[-1, 1:4] - flown[0, 1:4]), np.linalg.norm(true_m[1] - true_m[0])
    assert flown_m == pytest.approx(true_m, rel=0.05)
    assert not any(word in replay.process.said() for word in ("Traceback", "Validation"))
    assert replay.process.said().count("Drawing with") == 1
    assert not session_members(replay.process)
    assert truth[0, 0] < stamp_ns(replay.clock[0].clock) * 1e-9 < stamp_ns(replay.clock[-1].clock) * 1e-9


def test_a_resumed_replay_does_not_add_the_same_bag_again(replay, graph, flight):
    out = shutil.copytree(replay.out, graph.folder / "out")
    process = graph.launch("replay", f"bag:={flight / 'bag'}", "out:=out", "resume:=true", "model:=none")
    assert graph.exit_code(process) == 0 and "holds this recording already" in process.said()
    with Scan(replay.out) as before, Scan(out) as after:
        assert after.keyframe_count() == before.keyframe_count() and after.note("final")


def test_each_of_rvizs_displays_gets_its_data(replay):
    clouds, path, view = replay.shown["Cloud"], replay.shown["Path"][-1], replay.shown["View"][-1]
    coverage = replay.shown["Coverage"][-1]
    assert (coverage.encoding, len(coverage.data)) == ("rgb8", coverage.width * coverage.height * 3)
    assert clouds[0].width < clouds[-1].width > 20_000
    assert np.isfinite(np.frombuffer(clouds[-1].data, "<f4").reshape(-1, 4)[:, :3]).all()
    assert (view.encoding, view.width, view.height, len(view.data)) == ("rgb8", 320, 240, 320 * 240 * 3)
    pixels = np.frombuffer(view.data, np.uint8).reshape(-1, 3)
    assert len(np.unique(pixels, axis=0)) > 1000  # the map: the live image under it has 256 colours
    end, now = path.poses[-1].pose.position, replay.shown["Odometry"][-1].pose.pose.position
    assert len(path.poses) > 10
    assert np.allclose([end.x, end.y, end.z], [now.x, now.y, now.z], atol=0.1)


def test_tf_leads_from_every_display_to_the_fixed_frame(replay):
    parents, links = {}, {}
    for kind in ("tf", "tf_static"):
        for link in (link for message in replay.shown[kind] for link in message.transforms):
            assert parents.setdefault(link.child_frame_id, link.header.frame_id) == link.header.frame_id
            shift, turn = link.transform.translation, link.transform.rotation
            row = [shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w]
            links[link.child_frame_id, stamp_ns(link.header.stamp) if kind == "tf" else None] = row
    assert parents["camera_optical_frame"] == "imu_link"  # the rig's own, untouched

    def fixed_from(header):
        frame, pose = header.frame_id, np.eye(4)
        while frame != RVIZ["Global Options"]["Fixed Frame"]:
            row = links.get((frame, None)) or links[frame, stamp_ns(header.stamp)]
            frame, pose = parents[frame], pose_from_row(row) @ pose
        return pose

    placed = {
        name: fixed_from(replay.shown[name][-1].header) for name in ("Cloud", "Path", "Odometry", "View")
    }
    (axes,) = (display for display in RVIZ["Displays"] if display["Name"] == "Camera")
    assert axes["Reference Frame"] == replay.shown["View"][-1].header.frame_id
    with Scan(replay.out) as scan:
        assert np.allclose(placed["View"], scan.poses("landed").map_from_camera[-1], atol=0.1)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("bag:=absent", "absent does not exist"),
        ("out:=taken", "taken already holds a scan"),
        ("config:=absent.yaml", "Cannot read absent.yaml"),
        ("image:=/absent", "Choose one: image:=/camera/image_raw/compressed"),
        ("odometry_in:=/absent", "has no odometry_in topic /absent"),
        ("config:=opengl.yaml", "render.backend cannot be 'opengl'"),
        ("rate:=0", "rate cannot be '0'"),
    ],
)
def test_bad_input_ends_the_graph_with_one_message(argument, message, graph, flight):
    (graph.folder / "opengl.yaml").write_text("render: {backend: opengl}")
    (graph.folder / "taken").mkdir()
    (graph.folder / "taken/scan.db").write_text("an earlier flight")
    process = graph.launch("replay", f"bag:={flight / 'bag'}", "out:=out", argument)
    assert graph.exit_code(process) == 2
    said = [line for line in process.said().splitlines() if not line.startswith("[INFO]")]
    assert len(said) == 1 and message in said[0]
    assert not session_members(process) and not (graph.folder / "out").exists()
    assert (graph.folder / "taken/scan.db").read_text() == "an earlier flight"


def test_a_drone_that_never_moves_exits_3(graph):
    write_flight(graph.folder / "still", dataclasses.replace(SHORT, rows=0, rest_s=2.0, raw_images=True))
    process = graph.launch("replay", "bag:=still/bag", "out:=out", "rate:=2")
    assert graph.exit_code(process) == 3
    assert "Nothing was mapped. The camera has not moved" in process.said()
    assert not (graph.folder / "out").exists()


def test_ctrl_c_commits_the_scan_and_leaves_no_process(graph, flight):
    process = graph.launch("replay", f"bag:={flight / 'bag'}", "out:=out")
    graph.until(lambda: graph.figure("fusion", "samples") > 0)
    os.killpg(process.pid, signal.SIGINT)
    assert graph.exit_code(process) == 130
    assert "cairn finish out" in process.said() and "Traceback" not in process.said()
    assert not session_members(process)
    with Scan(graph.folder / "out") as scan:
        assert scan.keyframe_count() and list(scan.submaps("landed"))


def test_a_killed_launcher_leaves_nothing_hanging(graph):
    process = graph.launch("drone")
    graph.until(lambda: "tracking" in graph.reports)
    kill(process.pid)
    assert graph.exit_code(process) != 0
    graph.until(lambda: not session_members(process))
