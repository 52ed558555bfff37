"""The depth node's network, with this process in tracking's place."""

import signal
import sys

import pytest
from ros_graph import Graph
from cairn_msgs import msg
from sensor_msgs.msg import Image

from cairn_core.ros import qos
from cairn_core.ros.convert import keyframe_to_msg, poses_to_msg
from cairn_core.scan import Scan
from cairn_depth.network.files import prepared_path
from made_up_scans import LEG, PROGRESS
from prior_scenes import SCAN, camera_at, shot, table, world
from tiny_models import write_tiny_model

OUT = ("-p", "out:=out")
WITH_PASS = """
import sys, time
from cairn_depth import node
from cairn_depth.network.running import Network
def predict(self, rgb):
    print("A pass began.", flush=True)
    {}
Network.predict, Network.check = predict, lambda self: None  # it passes its trial before take-off
sys.exit(node.main())
"""


class Flight:
    def __init__(self, graph):
        self.graph, self._cameras = graph, []
        with Scan(graph.folder / "out", create=True) as scan:
            scan.set_rig(world().rig)
            scan.set_note("scan", SCAN)
        self._poses = graph.node.create_publisher(msg.KeyframePoses, "/cairn/keyframe_poses", qos.LATEST)
        self._keyframes = graph.node.create_publisher(msg.Keyframe, "/cairn/keyframe", qos.KEYFRAMES)
        self.frames = graph.listen(msg.DepthFrame, "/cairn/depth_frame", qos.KEYFRAMES)

    def fly(self, keyframes, closed=False):
        for index in range(len(self._cameras), len(self._cameras) + keyframes):
            self._cameras.append(camera_at(3 + 0.3 * index, 7, 3))
            poses, keyframe = table(self._cameras, closed), shot(world(), self._cameras[-1], index)[0]
            with Scan(self.graph.folder / "out") as scan:
                scan.append([(keyframe, LEG)], poses, PROGRESS)
            self._poses.publish(poses_to_msg(poses))
            self._keyframes.publish(keyframe_to_msg(keyframe))

    def note(self, name):
        with Scan(self.graph.folder / "out") as scan:
            return scan.note(name, {})


@pytest.fixture
def live(tmp_path):
    with Graph(tmp_path) as graph:
        yield Flight(graph)


def test_weights_that_arrive_in_flight_are_used_and_their_lack_is_said_once(live, monkeypatch):
    graph = live.graph
    monkeypatch.setenv("XDG_CACHE_HOME", str(graph.folder / "cache"))
    depth = graph.start_node("depth", *OUT, "-p", "model:=some/network")
    graph.start_node("fusion", *OUT)
    shown = graph.listen(Image, "/cairn/provisional_depth", qos.PICTURE)
    live.fly(1, closed=True)
    graph.until(lambda: "cairn model" in " ".join(live.note("network").get("warnings", [])))
    write_tiny_model(graph.folder / "tiny.onnx", range_m=10.0).rename(_made(prepared_path("some/network")))
    graph.until(lambda: any(frame.inferred for frame in live.frames) and shown)
    graph.until(lambda: live.note("network") == {"passes": 1, "warnings": [], "settled": 1})
    graph.until(lambda: live.note("cpu_s.network"))
    assert depth.said().count("measured depth alone") == 1
    with Scan(graph.folder / "out") as scan:
        graph.until(lambda: any(submap.surfels["inferred"].any() for submap in scan.submaps("landed")))
        assert scan.depth("prediction", 0)


@pytest.mark.parametrize("body", ["time.sleep(1000)", "raise MemoryError"])
def test_a_pass_that_hangs_or_fails_stalls_neither_stereo_nor_shutdown(live, body):
    graph, model = live.graph, write_tiny_model(live.graph.folder / "tiny.onnx")
    depth = graph.start(
        sys.executable, "-c", WITH_PASS.format(body), "--ros-args", *OUT, "-p", f"model:={model}"
    )
    live.fly(1)
    graph.until(lambda: "A pass began." in depth.said())
    live.fly(6)
    graph.until(lambda: len(live.frames) == 7)  # the last four because of the lull
    assert len(live.frames[-1].depth_m)
    graph.until(lambda: ("MemoryError" in str(live.note("network"))) == ("raise" in body))
    depth.send_signal(signal.SIGINT)
    assert graph.exit_code(depth) == 0 and depth.said().count("A pass began.") == 1


def _made(path):
    path.parent.mkdir(parents=True)
    return path
