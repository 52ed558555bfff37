"""The nodes on a live rig's topics."""

import signal
import sys
import threading

import numpy as np
import pytest
from ros_graph import OFTEN, PATIENCE_S, Graph, PlayedRig
from cairn_msgs import msg
from cairn_msgs.srv import GetKeyframes, GetModelView, GetSight, GetSubmaps
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from std_srvs.srv import Trigger

from cairn_core.geometry import make_pose, row_from_pose
from cairn_core.ros import qos
from cairn_core.ros.convert import keyframe_from_msg, map_update_from_msg, sight_from_msg
from cairn_core.ros.worker import Worker
from cairn_core.scan import Scan
from cairn_render.backdrop import backdrop
from cairn_render.raster import BACKGROUND

OUT = ("-p", "out:=out")
RIG = ("-r", "image:=/camera/image_raw", "-r", "imu:=/imu/data_raw", "-r", "gnss:=/gnss/fix")


@pytest.fixture
def graph(tmp_path):
    with Graph(tmp_path) as graph:
        yield graph


def stored_submaps(folder):
    with Scan(folder) as scan:
        return {submap.key: submap.surfels.tobytes() for submap in scan.submaps("landed")}


def test_nodes_that_start_late_catch_up(graph, flight):
    graph.start_node("tracking", *OUT, *RIG, "-p", "keyframe_parallax_deg:=1.5")
    rig = PlayedRig(graph, flight / "bag")
    rig.connect()
    rig.play(frames=140)
    graph.pause()
    with Scan(graph.folder / "out") as scan:
        count, fifth = scan.keyframe_count(), scan.keyframe(5)
        assert scan.note("tracking")["frames_dropped"] == 0
        assert sum(len(leg.gnss) for leg in scan.legs()) > 20
    assert count > qos.KEYFRAMES.depth  # or the topics' own history would do
    while not (answer := graph.call(GetKeyframes, "get_keyframes", first=5).keyframes):
        pass  # tracking does not wait for the disk
    asked = keyframe_from_msg(answer[0])
    assert (asked.key, asked.photo) == (fifth.key, fifth.photo)

    graph.start_node("depth", *OUT)
    graph.until(lambda: graph.figure("depth", "depth_frames") == count)
    models = graph.listen(msg.ModelView, "/cairn/model_view", qos.PICTURE)
    graph.start_node("fusion", *OUT)
    graph.until(lambda: graph.figure("fusion", "depth_frames") == count)
    for _ in range(qos.MAP_UPDATES.depth):  # each gives an update, and pushes the first out of the history
        assert graph.call(Trigger, "resume").success
        rig.play(frames=5)
        graph.pause()
        with Scan(graph.folder / "out") as scan:
            graph.until(lambda: scan.note("fusion", {}).get("newest") == scan.keyframe_count() - 1)
    whole = map_update_from_msg(graph.call(GetSubmaps, "get_submaps").map)
    assert whole.newest.keyframe > count
    assert np.count_nonzero(models[-1].depth_m) > 10_000
    seen = graph.call(GetModelView, "get_model_view", key=models[-1].key)
    assert seen.ready and np.count_nonzero(seen.model.depth_m) > 10_000
    assert not graph.call(
        GetModelView, "get_model_view", key=msg.Key(scan=fifth.key.scan, keyframe=999)
    ).ready
    assert graph.call(Trigger, "save").success and (graph.folder / "out/saved.ply").stat().st_size > 1e6
    assert stored_submaps(graph.folder / "out") == {s.key: s.surfels.tobytes() for s in whole.changed}
    clouds = graph.listen(PointCloud2, "/cairn/cloud", qos.LATEST)
    graph.until(lambda: clouds and clouds[-1].width > 20_000)

    graph.start_node("render", *OUT, "-p", "backend:=vulkan")
    graph.until(lambda: graph.figure("render", "revision") == whole.revision)
    graph.idle(1.5)
    assert graph.figure("render", "views") == 0
    views = graph.listen(CompressedImage, "/cairn/view/compressed", qos.PICTURE)
    graph.until(lambda: views)
    assert f"Drawing with {graph.reports['render']['backend']}" in graph.processes[-1].said()
    with Scan(graph.folder / "out") as scan:
        check_the_views(graph, scan.poses("landed"))

    for process in graph.processes:
        process.send_signal(signal.SIGINT)
    assert [graph.exit_code(process) for process in graph.processes] == [0] * 4
    assert not any(word in p.said() for p in graph.processes for word in ("Traceback", "Validation"))


def check_the_views(graph, poses):
    def newest(topic):
        count = len(heard[topic])
        graph.until(lambda: len(heard[topic]) > count)
        image = heard[topic][-1]
        return np.frombuffer(image.data, "f4" if image.encoding == "32FC1" else "u1").reshape(360, 480, -1)

    def look_from(frame, map_from_viewpoint):
        message = PoseStamped()
        message.header.frame_id, at, turn = frame, message.pose.position, message.pose.orientation
        at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w = row_from_pose(map_from_viewpoint).tolist()
        viewpoint.publish(message)

    topics = ("view", "view_depth", "view_normals", "view_confidence")
    heard = {topic: graph.listen(Image, f"/cairn/{topic}", qos.PICTURE) for topic in topics}
    viewpoint = graph.node.create_publisher(PoseStamped, "/cairn/viewpoint", qos.PICTURE)
    depth_m, rgb = newest("view_depth")[..., 0], newest("view").astype(int)
    mapped = np.isfinite(depth_m)
    assert 0.3 < mapped.mean() < 0.97
    # The map lies on the live image, which shows bluish round it.
    sight = sight_from_msg(graph.call(GetSight, "get_sight"))
    live = backdrop(sight.frame.photo, sight.frame.camera, sight.frame.camera.pinhole.resized(480, 360))
    np.testing.assert_array_equal(rgb[~mapped], live[~mapped])
    assert np.corrcoef(rgb[mapped].sum(axis=1), live[mapped].sum(axis=1))[0, 1] > 0.8
    assert np.median(newest("view_normals")[mapped][:, 2]) > 220
    assert np.median(newest("view_confidence")[mapped], axis=0).argmax() == 2

    back = poses.map_from_camera[-1] @ make_pose(
        np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]]), np.array([0, 0, -10])
    )
    graph.until(viewpoint.get_subscription_count)
    look_from("elsewhere", back)
    graph.until(lambda: "A viewpoint was left out" in graph.processes[-1].said())
    look_from("map", back)
    graph.until(lambda: all(images[-1].header.frame_id == "map" for images in heard.values()))
    assert np.nanmedian(newest("view_depth")) == pytest.approx(np.nanmedian(depth_m) + 10, abs=1)
    assert tuple(newest("view")[0, 0]) == BACKGROUND
    look_from("", np.eye(4))
    graph.until(lambda: heard["view"][-1].header.frame_id == "cairn_camera")


FAILING_GPU = """
import sys, vulkan
from cairn_render import node

def lost(*_):
    raise vulkan.VkErrorDeviceLost

class Unlucky(node.RenderNode):
    def start(self):
        super().start()
        vulkan.vkQueueSubmit = lost

sys.exit(node.run(Unlucky))
"""


def test_the_live_image_shows_before_there_is_a_map_and_outlives_the_gpu(graph, flight):
    graph.start_node("tracking", *OUT, *RIG)
    render = graph.start(sys.executable, "-c", FAILING_GPU, "--ros-args", *OUT, "-p", "backend:=vulkan")
    views, rig = graph.listen(Image, "/cairn/view", qos.PICTURE), PlayedRig(graph, flight / "bag")
    rig.connect()
    rig.play(frames=3)
    graph.until(lambda: views and "CPU" in graph.reports["render"].get("backend", ""))
    assert not (graph.folder / "out/scan.db").exists() and np.frombuffer(views[-1].data, "u1").std() > 10
    assert "VkErrorDeviceLost. Drawing with the CPU rasteriser from now on." in render.said()
    render.send_signal(signal.SIGINT)
    assert graph.exit_code(render) == 0


STALLING = """
import os, signal, sys, time
from cairn_tracking import node

def stall(*_):
    print("Stalled.", flush=True)
    while not os.path.exists("go"):
        time.sleep(0.01)

signal.signal(signal.SIGUSR1, stall)
sys.exit(node.main())
"""


def test_a_stalled_tracker_drops_frames_and_no_imu_sample(graph, flight):
    tracking = graph.start(sys.executable, "-c", STALLING, "--ros-args", *OFTEN, *OUT, *RIG)
    rig = PlayedRig(graph, flight / "bag")
    rig.connect()
    rig.play(frames=100)
    tracking.send_signal(signal.SIGUSR1)
    graph.until(lambda: "Stalled." in tracking.said())
    rig.play(frames=50, paced=False)
    (graph.folder / "go").touch()
    rig.settle()
    rig.play(frames=25)
    tracking.send_signal(signal.SIGINT)
    assert graph.exit_code(tracking) == 0
    with Scan(graph.folder / "out") as scan:
        progress = scan.note("tracking")
    assert progress["imu_samples"] == rig.sent["/imu/data_raw"]
    assert 0 < progress["frames_dropped"] <= 20  # the rest of the 50 were still queued


def test_a_new_scan_keeps_the_old_one(graph, flight):
    process = graph.launch("drone", "out:=out", "image:=/camera/image_raw/compressed", "imu:=/imu/data_raw")
    rig = PlayedRig(graph, flight / "bag")
    rig.connect()
    rig.play(frames=75)
    rig.spoil_next_image()
    rig.play(frames=1)
    graph.until(lambda: graph.figure("fusion", "samples") > 0)
    paths = graph.listen(Path, "/cairn/path", qos.LATEST)
    assert graph.call(Trigger, "new_scan").message == "The new scan goes to out/scan-2."
    graph.until(lambda: any(not path.poses for path in paths))
    rig.play()
    graph.pause()
    graph.until(lambda: stored_submaps(graph.folder / "out/scan-2"))
    process.send_signal(signal.SIGINT)
    assert graph.exit_code(process) == 0
    assert "`cairn finish out`" in process.said() and "`cairn finish out/scan-2`" in process.said()
    old, new = ({key.scan for key in stored_submaps(graph.folder / name)} for name in ("out", "out/scan-2"))
    assert len(old) == len(new) == 1 and old != new
    with Scan(graph.folder / "out") as first, Scan(graph.folder / "out/scan-2") as second:
        assert "1 frames were dropped" in " ".join(first.note("tracking")["warnings"])
        assert (second.note("tracking")["frames_dropped"], second.note("tracking")["warnings"]) == (0, [])


def test_silence_and_missing_calibration_are_named_once(graph, flight):
    rig = PlayedRig(graph, flight / "bag", without=["/tf_static"])
    wrong = graph.start_node("tracking", *OUT, "-r", "image:=/camera/image_raw", "-r", "__node:=wrong")
    tracking = graph.start_node("tracking", *OUT, *RIG)
    graph.until(lambda: "Try imu:=/imu/data_raw" in wrong.said() and "is silent" in wrong.said())
    rig.connect()
    rig.play(frames=5)
    missing = "no transform between the IMU and the camera"
    graph.until(lambda: missing in graph.reports["tracking"]["message"])
    graph.idle(1.0)
    assert tracking.said().count(missing) == wrong.said().count("Nothing publishes Imu") == 1
    wrong.send_signal(signal.SIGINT)
    assert graph.exit_code(wrong) == 0
    assert "Nothing was mapped" in wrong.said()


CUT_SHORT = """
import signal, sys, time
from cairn_core.ros.running import CairnNode, run

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

class Compiling(CairnNode):
    def work(self):
        with self.interruptible():
            Finalised()
            time.sleep(60)
            print("It went on.")

sys.exit(run(lambda: Compiling("compiling")))
"""


def test_a_signal_that_lands_in_a_finaliser_still_stops_the_node_quietly(graph):
    process = graph.start(sys.executable, "-c", CUT_SHORT)
    assert (graph.exit_code(process), process.said()) == (0, "")


def test_a_worker_hands_back_only_results_that_are_still_wanted_and_tells_of_failures(graph, capfd):
    results, go = [], threading.Event()
    worker = Worker(graph.node, results.append)
    worker.begin(go.wait)
    worker.collect(0.01)
    assert worker.busy
    worker.disown()
    go.set()
    for job in (threading.get_ident, lambda: 1 / 0):
        worker.collect(PATIENCE_S)
        worker.begin(job)
    worker.collect(PATIENCE_S)
    assert len(results) == 1 and results[0] not in (True, threading.get_ident())
    assert not worker.busy and "ZeroDivisionError" in worker.failure
    assert "1 / 0" in capfd.readouterr().err
