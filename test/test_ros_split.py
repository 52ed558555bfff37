"""Tracking on one machine and the rest on another, with a bad link between them."""

import json

import ros_graph  # noqa: F401 (it skips where there is no ROS)
import numpy as np
import open3d
import pytest
from scipy.spatial import cKDTree

from common.two_machines import may_split
from split import fly_split


def test_a_laptop_maps_the_drones_flight_through_loss_and_an_outage(tmp_path, flight):
    if not may_split():
        pytest.skip("network namespaces take root")
    flown = fly_split(tmp_path, flight / "bag", loss_percent=5, outage_s=3.5, prying=True)
    assert flown.said["resume"] == "Resumed." and "out of reach" in flown.said["pause"]
    assert flown.said["save"].startswith("Saved") and (flown.laptop / "saved.ply").stat().st_size > 1e6
    assert {"odometry", "/tf", "cloud", "view"} <= {*flown.said["heard"].split()}
    assert "fusion" in flown.said["seen"] and not {"tracking", "replay"} & {*flown.said["seen"].split()}

    own, copy = (json.loads((out / "report.json").read_text()) for out in (flown.drone, flown.laptop))
    assert all(copy[name] == own[name] for name in ("keyframes", "frames", "imu_samples"))
    own, copy = (np.loadtxt(out / "trajectory.tum") for out in (flown.drone, flown.laptop))
    np.testing.assert_allclose(copy, own, rtol=0, atol=2e-3)
    own, copy = (
        np.asarray(open3d.io.read_point_cloud(str(out / "surfels.ply")).points)
        for out in (flown.drone, flown.laptop)
    )
    for points, others in ((own, copy), (copy, own)):
        assert np.mean(cKDTree(others).query(points[::10])[0] < 0.05) > 0.9
    assert "Traceback" not in (tmp_path / "drone.log").read_text() + (tmp_path / "laptop.log").read_text()
