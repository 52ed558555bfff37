"""The tracking node on a rig whose clocks and samples are bad."""

import math
import signal

import numpy as np
from ros_graph import Graph, PlayedRig

import spoiling as s
from cairn_bringup.simulator.plan import EPOCH_NS
from cairn_core.scan import Scan
from common.scoring import fit
from tracking_runs import TRUTH

TOPICS = {"image": "/camera/image_raw", "imu": s.IMU, "gnss": s.GNSS, "pressure": s.BAROMETER}


def test_epochs_steps_and_bad_samples_are_mended_live_and_named(tmp_path, flight):
    spoilers = (
        *(s.shifted(s.IMAGE, 100 - EPOCH_NS * 1e-9), s.shifted(s.IMU, -3600, (5, math.inf))),
        *(s.shifted(s.IMAGE, 2, (7, math.inf)), s.readings(s.GYRO, lambda v: v * np.nan, every=99)),
        *(s.pressure_unit(0.01), s.no_fix(), s.truncated((6, 6.06))),
    )
    with Graph(tmp_path) as graph:
        remaps = [word for name, topic in TOPICS.items() for word in ("-r", f"{name}:={topic}")]
        tracking = graph.start_node("tracking", "-p", "out:=out", *remaps)
        rig = PlayedRig(graph, s.spoil(flight / "bag", tmp_path / "bag", *spoilers))
        rig.connect()
        rig.play()
        graph.until(lambda: "The clock of the camera stepped" in tracking.said())
        tracking.send_signal(signal.SIGINT)
        assert graph.exit_code(tracking) == 0
    with Scan(tmp_path / "out") as scan:
        poses, said = scan.poses("landed"), " ".join(scan.note("tracking")["warnings"])
        times_s = np.array([scan.keyframe(row).stamp_ns - EPOCH_NS for row in range(len(poses))]) * 1e-9
    assert set(poses.segments) == {0} and 11 < times_s[-1] < 12
    assert fit(poses.map_from_camera[:, :3, 3], TRUTH.world_from_camera(times_s)[:, :3, 3])[1] < 0.06
    for words in (
        "57 years behind",
        "IMU stepped back by 60 minutes",
        "in hPa",
        "no fix",
        "NaN",
        "Unusable images",
    ):
        assert words in said
