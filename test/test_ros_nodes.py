"""The nodes on a live rig's topics."""

import signal
import sys
import threading

import numpy as np
import pytest
from ros_graph import PATIENCE_S, Graph, PlayedRig
from cairn_msgs import msg
from cairn_msgs.srv import GetKeyframes, GetModelView, GetSubmaps
from sensor_msgs.msg import CompressedImage, PointCloud2
from std_srvs.srv import Trigger

from cairn_core.ros import qos
from cairn_core.ros.convert import keyframe_from_msg, map_update_from_msg
from cairn_core.ros.worker import Worker
from cairn_core.scan import Scan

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
    assert graph.call(Trigger, "pause").success
    with Scan(graph.folder / "out") as scan:
        count, fifth = scan.keyframe_count(), scan.keyframe(5)
        assert scan.note("tracking")["frames_dropped"] == 0
        assert sum(len(leg.gnss) for leg in scan.legs()) > 20
    assert count > qos.KEYFRAMES.depth  # or the topics' own history would do
    asked = keyframe_from_msg(graph.call(GetKeyframes, "get_keyframes", first=5).keyframes[0])
    assert (asked.key, asked.photo) == (fifth.key, fifth.photo)

    graph.start_node("depth", *OUT)
    graph.until(lambda: graph.figure("depth", "depth_frames") == count)
    models = graph.listen(msg.ModelView, "/cairn/model_view", qos.PICTURE)
    graph.start_node("fusion", *OUT)
    graph.until(lambda: graph.figure("fusion", "depth_frames") == count)
    for _ in range(qos.MAP_UPDATES.depth):  # each gives an update, and pushes the first out of the history
        assert graph.call(Trigger, "resume").success
        rig.play(frames=5)
        assert graph.call(Trigger, "pause").success
        with Scan(graph.folder / "out") as scan:
            graph.until(lambda: scan.note("fusion", {}).get("newest") == scan.keyframe_count() - 1)
    whole = map_update_from_msg(graph.call(GetSubmaps, "get_submaps").map)
    assert whole.newest.keyframe > count and whole.revision > qos.MAP_UPDATES.depth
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

    graph.start_node("render", *OUT)
    graph.until(lambda: graph.figure("render", "revision") == whole.revision)
    graph.idle(1.5)
    assert graph.figure("render", "views") == 0
    views = graph.listen(CompressedImage, "/cairn/view/compressed", qos.PICTURE)
    graph.until(lambda: views)

    for process in graph.processes:
        process.send_signal(signal.SIGINT)
    assert [graph.exit_code(process) for process in graph.processes] == [0] * 4
    assert not any("Traceback" in process.said() for process in graph.processes)


def test_a_stalled_tracker_drops_frames_and_no_imu_sample(graph, flight):
    tracking = graph.start_node("tracking", *OUT, *RIG)
    rig = PlayedRig(graph, flight / "bag")
    rig.connect()
    rig.play(frames=100)
    # Nothing is read while a service is being answered, and `pause` waits for the scan.
    with Scan(graph.folder / "out") as scan:
        client = graph.node.create_client(Trigger, "/cairn/pause")
        graph.until(client.service_is_ready)
        scan._db.execute("BEGIN IMMEDIATE")
        paused = client.call_async(Trigger.Request())
        graph.idle(1.0)
        rig.play(frames=50, paced=False)
    graph.until(paused.done)
    rig.settle()
    assert graph.call(Trigger, "resume").success
    rig.play()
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
    assert graph.call(Trigger, "new_scan").message == "The new scan goes to out/scan-2."
    rig.play()
    assert graph.call(Trigger, "pause").success
    graph.until(lambda: stored_submaps(graph.folder / "out/scan-2"))
    process.send_signal(signal.SIGINT)
    assert graph.exit_code(process) == 0
    assert "cairn finish out/scan-2" in process.said()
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
