"""A tracking node that goes on with a scan: its own after it was killed, or any on request."""

import signal

import numpy as np
from ros_graph import Graph, PlayedRig, kill
from cairn_msgs import msg
from std_srvs.srv import Trigger

from cairn_core.ros import qos
from cairn_core.scan import Scan
from cairn_tracking.flights import flights_of

RIG = ("-p", "out:=out", "-r", "image:=/camera/image_raw", "-r", "imu:=/imu/data_raw")


def test_a_killed_node_rejoins_its_own_scan_and_no_other_launch_does_unasked(tmp_path, flight):
    with Graph(tmp_path) as graph:

        def told(name):
            return graph.reports["tracking"].get(name)

        first = graph.start_node("tracking", *RIG, "-p", "launch:=one")
        tables = graph.listen(msg.KeyframePoses, "/cairn/keyframe_poses", qos.LATEST)
        rig = PlayedRig(graph, flight / "bag")
        rig.connect()
        rig.play(frames=100)
        graph.until(lambda: (told("state"), told("keyframes_unstored")) == ("tracking", "0"))
        reconnect = rig.rewind()  # on a clock that starts anew
        kill(first.pid)
        graph.exit_code(first)
        with Scan(tmp_path / "out") as scan:
            graph.until(lambda: tables and len(tables[-1].segments) == scan.keyframe_count())
        published = tables[-1]

        other = graph.start_node("tracking", *RIG, "-p", "launch:=two")
        assert graph.exit_code(other) == 2 and "resume:=true" in other.said()

        again = graph.start_node("tracking", *RIG, "-p", "launch:=one")
        graph.until(lambda: told("flight") == "2" and tables[-1].revision > published.revision)
        assert (told("state"), told("joined")) == ("waiting", "False")
        assert (tables[-1].newest.scan, len(tables[-1].segments)) == (
            published.newest.scan,
            len(published.segments),
        )
        reconnect()
        rig.play(frames=125)
        assert graph.call(Trigger, "pause").success
        graph.until(lambda: (told("state"), told("joined")) == ("paused", "True"))
        again.send_signal(signal.SIGINT)
        assert graph.exit_code(again) == 0 and "Traceback" not in again.said()
    assert (np.diff([table.revision for table in tables]) > 0).all()
    with Scan(tmp_path / "out") as scan:
        assert [len(flown.keyframes) > 10 for flown in flights_of(scan)] == [True, True]
        assert set(scan.poses("landed").segments) == {0}
