"""One flight on which every node is killed, the card stalls and a viewer freezes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
from ros_graph import Graph, PlayedRig, kill, pid_of, session_members
from cairn_msgs.srv import GetSubmaps
from std_srvs.srv import Trigger

from cairn_core.ros.convert import map_update_from_msg
from cairn_core.scan import Scan

PILOT = Path(__file__).parents[1] / "bench/common/pilot.py"


def segments_of(pid):
    held = [str(descriptor.resolve()) for descriptor in Path(f"/proc/{pid}/fd").iterdir()]
    return [Path(lock[:-3]) for lock in held if lock.startswith("/dev/shm/fastrtps_") and "port" not in lock]


def restart(graph, process, *stages):
    """Returns the shared memory that the dead ones held."""
    dead = {stage: pid_of(process, f"cairn_{stage}") for stage in stages}
    segments = [segment for pid in dead.values() for segment in segments_of(pid)]
    for pid in dead.values():
        kill(pid)
    graph.until(lambda: all(pid_of(process, f"cairn_{s}") not in (None, pid) for s, pid in dead.items()))
    graph.idle(0.1)
    graph.reports.clear()
    graph.until(lambda: graph.reports.keys() >= {*stages})
    return segments


def land(graph):
    """The map, once all have caught up."""
    graph.pause()
    with Scan(graph.folder / "out") as scan:
        graph.until(lambda: scan.note("fusion", {}).get("newest") == scan.keyframe_count() - 1)
    whole = map_update_from_msg(graph.call(GetSubmaps, "get_submaps").map)
    graph.until(lambda: graph.figure("render", "revision") >= whole.revision)
    assert graph.call(Trigger, "resume").success
    return whole


def stores_what_it_holds(graph):
    """Not at every moment: after a join, merging goes on for a while."""
    assert graph.call(Trigger, "save").success
    held = map_update_from_msg(graph.call(GetSubmaps, "get_submaps").map).changed
    with Scan(graph.folder / "out") as scan:
        return {s.key: len(s.surfels) for s in scan.submaps("landed")} == {
            s.key: len(s.surfels) for s in held
        }


def test_killed_nodes_rejoin(tmp_path, flight):
    with Graph(tmp_path) as graph:
        process = graph.launch(
            "drone", "out:=out", "image:=/camera/image_raw", "imu:=/imu/data_raw", "model:=none"
        )
        viewer = graph.start(sys.executable, PILOT, stdin=subprocess.PIPE)
        rig = PlayedRig(graph, flight / "bag")
        rig.connect()
        rig.play(frames=75)
        while not {"odometry", "/tf", "cloud", "view"} <= {*viewer.said().split()}:
            os.write(viewer.stdin.fileno(), b"heard\n")
            graph.idle(0.3)
            assert viewer.poll() is None, viewer.said()
        viewer.send_signal(signal.SIGSTOP)
        before = land(graph)

        segments = restart(graph, process, "fusion", "depth")
        assert segments and not any(segment.exists() for segment in segments)
        # A node reports before it has heard of the scan, and so before it has loaded anything.
        graph.until(lambda: graph.figure("fusion", "samples") == before.samples)
        graph.until(lambda: graph.figure("depth", "depth_frames") == before.newest.keyframe + 1)
        restored = land(graph)
        assert restored.revision > before.revision and restored.samples == before.samples > 0
        assert graph.figure("depth", "depth_frames") == before.newest.keyframe + 1
        for stored, kept in zip(before.changed, restored.changed, strict=True):
            np.testing.assert_array_equal(stored.surfels, kept.surfels)

        stored = before.newest.keyframe + 1
        with Scan(graph.folder / "out") as scan:
            scan._db.execute("BEGIN IMMEDIATE")
            rig.play(frames=25)
            graph.until(lambda: "is stalling" in graph.reports["tracking"]["message"])
            graph.until(lambda: graph.figure("fusion", "samples") > before.samples)
            assert graph.figure("tracking", "keyframes_unstored") > 0
            kill(viewer.pid)
            viewer.wait()
            reconnect = rig.rewind()
            restart(graph, process, "tracking", "render")  # and those keyframes never existed
        graph.until(lambda: graph.figure("fusion", "samples") == before.samples)
        graph.until(lambda: graph.figure("depth", "depth_frames") == stored)
        reconnect()
        rig.play(frames=100)
        whole = land(graph)
        assert whole.samples > 1.5 * before.samples and whole.newest.keyframe > stored + 10
        graph.until(lambda: stores_what_it_holds(graph))

        process.send_signal(signal.SIGINT)
        assert graph.exit_code(process) == 0 and not session_members(process)
    assert process.said().count("It is started again.") == 4 and "Traceback" not in process.said()
