"""`cairn doctor` before take-off, on a rig's topics over DDS."""

import os
import signal
import sys
import time
from pathlib import Path

import ros_graph

import spoiling


def test_it_hears_a_live_rig_and_names_its_inverted_transform_and_silent_barometer(flight, tmp_path):
    bag = spoiling.spoil(flight / "bag", tmp_path / "bag", spoiling.inverted())
    settings = ["--set", "depth.model=none", "--set", "render.backend=cpu"]
    with ros_graph.Graph(tmp_path) as graph:
        rig = ros_graph.PlayedRig(graph, bag)
        rig.messages = [message for message in rig.messages if message[0] != spoiling.BAROMETER]
        doctor = graph.start(Path(sys.executable).with_name("cairn"), "doctor", "--seconds", "60", *settings)
        rig.connect()
        while rig.messages:  # the whole flight in two seconds: its stamps are what counts
            rig.play(frames=2, paced=False)
            time.sleep(0.002)
        os.kill(ros_graph.pid_of(doctor, "recorder"), signal.SIGINT)  # so that no machine is too slow for it
        assert graph.exit_code(doctor) == 2
    said = " ".join(doctor.said().split())
    assert "Listening for 60 s" in said and "Traceback" not in said
    assert "IMU /imu/data_raw gives" in said and "ok Picture 640 x 480" in said
    assert "PROBLEM Mount" in said and "The inverse fits" in said
    assert "note Barometer /baro/pressure has a publisher but is silent" in said
    assert "DDS" in said and "Not fit to fly" in said
