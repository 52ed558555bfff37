"""Loops and joins on small simulated flights of two rows."""

from copy import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from cairn_bringup.config import load_config
from cairn_bringup.meter import Meter
from cairn_bringup.offline import fly
from cairn_bringup.simulator.faults import RTK, Outages
from cairn_bringup.simulator.film import Film
from cairn_bringup.simulator.log import open_flight
from cairn_bringup.simulator.plan import EPOCH_NS, FlightPlan
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.camera import Pinhole
from cairn_core.geometry import invert, transform_points
from cairn_core.records import DepthFrame, ModelView
from cairn_core.scan import Scan
from cairn_core.surfels import gather
from cairn_tracking.changes import nudged
from cairn_tracking.loops import places
from cairn_tracking.loops.stored import join_segments
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.tracker import Tracker
from common.scoring import fit

SMALL = {"image_size": (400, 300), "image_rate_hz": 10.0, "rest_s": 1.0, "gnss": None, "barometer": None}
WALL = FlightPlan(seed=1, wall_width_m=16.0, wall_height_m=7.5, distance_m=7.0, **SMALL)
BAYS = replace(WALL, wall_width_m=19.0, identical_bays=True)
COAST = Outages(black_s=((11.0, 14.3),))  # short enough for the IMU to carry the pose, and to drift
# No IMU either, so that nothing tells where the new segment begins.
BREAK = Outages(black_s=((10.0, 13.0),), imu_s=((10.0, 13.0),))

simulation = cache(Simulation)


@cache
def pictures(filmed):
    return list(Film(simulation(filmed)))


def recording(plan):
    return open_flight(plan, pictures(plan.filmed()))


class Run:
    """Tracking alone. A job's result comes `late` frames after it was taken, or with None never."""

    def __init__(self, plan, late=0, answer=lambda tracker, step: None):
        self.plan, flight = plan, recording(plan)
        self.rig, self.steps = flight.rig, []
        self.tracker = tracker = Tracker(flight.rig, TrackingSettings())
        job, age = None, 0
        for step in self._steps(flight):
            self.steps.append(step)
            answer(tracker, step)
            while check := tracker.take_check():
                self.steps += tracker.accept(check())
            job, age = (job, age + 1) if job else (tracker.take_job(), 0)
            assert not (job and tracker.take_job())
            while job and age == late:
                self.steps += tracker.accept(job())
                job, age = tracker.take_job(), 0
        self.tables = [step.poses for step in self.steps if step.poses]
        self.poses, self.keyframes = self.tables[-1], [pair for s in self.steps for pair in s.keyframes]
        self.stamps_ns = np.array([keyframe.stamp_ns for keyframe, _ in self.keyframes])
        self.stretches = np.array([keyframe.key.segment for keyframe, _ in self.keyframes])

    def _steps(self, flight):
        for measurement in flight.measurements():
            yield from self.tracker.feed(measurement)
        yield from self.tracker.close()

    def error_m(self, poses=None):
        return wall_error_m(self.plan, self.stamps_ns, (poses or self.poses).map_from_camera)

    def store(self, folder):
        scan = Scan(folder, create=True)
        scan.set_rig(self.rig)
        for step in filter(lambda step: step.poses, self.steps):
            scan.append(step.keyframes, step.poses, self.tracker.progress())
        return scan


def true_cameras(plan, stamps_ns):
    return np.array([simulation(plan.filmed()).world_from_camera((ns - EPOCH_NS) * 1e-9) for ns in stamps_ns])


def wall_error_m(plan, stamps_ns, map_from_camera):
    """Of the points that the cameras look at, after a fit of pose and scale: no loop can show scale."""
    ahead_m = [0, 0, plan.distance_m, 1]
    found_m, true_m = (map_from_camera @ ahead_m)[:, :3], (true_cameras(plan, stamps_ns) @ ahead_m)[:, :3]
    return fit(found_m * np.sqrt(true_m.var(axis=0).sum() / found_m.var(axis=0).sum()), true_m)[1]


@pytest.fixture(scope="module")
def apart():
    return Run(replace(WALL, outages=BREAK), late=None)


def test_loops_straighten_the_map_and_leave_odom_alone():
    closed, drifting = (Run(replace(WALL, outages=COAST), late) for late in (0, None))
    assert closed.tracker.progress()["loops"] >= 2
    assert closed.error_m() < 0.8 * drifting.error_m()
    ends = [[step.odometry for step in run.steps if step.odometry][-1] for run in (closed, drifting)]
    assert (ends[0].odom_from_body == ends[1].odom_from_body).all()
    assert not np.allclose(ends[0].map_from_odom, ends[1].map_from_odom, atol=1e-3)
    assert (np.diff([table.revision for table in closed.tables]) > 0).all()
    assert closed.poses.closed


def test_the_map_stays_in_place_when_the_window_slides_as_a_whole(apart):
    atlas = copy(apart.tracker._logbook._atlas)
    before, window = atlas.graph, list(range(len(atlas.graph)))[-6:]
    slide = nudged(np.eye(4), np.array([0.01, 0.0, 0.02, 0.3, -0.1, 0.2]))
    revised = slide @ before.nodes["odom_from_camera"][window]
    revised[-1] = nudged(revised[-1], np.array([0, 0, 0, 0, 0, 0.05]))
    atlas.revise(window, revised)
    moved_m = np.linalg.norm((atlas.graph.map_from_camera - before.map_from_camera)[:, :3, 3], axis=1)
    np.testing.assert_allclose(moved_m, [0] * (len(before) - 1) + [0.05], atol=1e-6)


def test_agreeing_proposals_join_two_segments_without_depth_though_jobs_are_slow(tmp_path):
    run = Run(replace(WALL, outages=BREAK), late=5)
    assert set(run.stretches) == {0, 1}
    assert len(set(run.poses.segments)) == 1
    assert run.error_m() < 0.1
    with run.store(tmp_path) as scan:
        assert (scan.poses("landed").segments == run.poses.segments).all()
        assert_velocities_follow(run, run.poses, scan.legs())
        assert (join_segments(scan).map_from_camera == scan.poses("landed").map_from_camera).all()


def assert_velocities_follow(run, poses, legs):
    found = np.einsum("nji,nj->ni", poses.map_from_camera[:, :3, :3], [leg.motion[:3] for leg in legs])
    true = simulation(WALL.filmed()).motion.velocity_m_s((run.stamps_ns - EPOCH_NS) * 1e-9)
    true = np.einsum("nji,nj->ni", true_cameras(WALL, run.stamps_ns)[:, :3, :3], true)
    np.testing.assert_allclose(found, true, atol=0.2)


def test_a_stored_scan_is_joined_where_the_flight_ran_no_job(apart, tmp_path):
    assert set(apart.poses.segments) == {0, 1}
    assert apart.error_m() > 0.5
    with apart.store(tmp_path) as scan:
        joined = join_segments(scan)
        assert len(set(joined.segments)) == 1
        assert apart.error_m(joined) < 0.1
        assert_velocities_follow(apart, joined, scan.legs(joined))
        scan.set_final(joined, [], {})
        assert [len(set(scan.poses(edition).segments)) for edition in ("landed", "final")] == [2, 1]


def test_a_join_is_refused_when_the_surfaces_contradict_it():
    view, asked = Pinhole(80, 60, 60.0, 60.0, 39.5, 29.5), []
    flat_m, sigma_m = np.full((2, 60, 80), [[[7.0]], [[0.01]]], np.float32)
    ribbed_m, normal = (
        flat_m + np.arange(80, dtype=np.float32) // 8 % 3 - 1,
        np.tile([0, 0, -1.0], (60, 80, 1)),
    )

    def answer(tracker, step):
        for keyframe, _ in step.keyframes:
            tracker.learn(DepthFrame(keyframe.key, 0, view, flat_m, sigma_m, np.zeros((60, 80, 3), np.uint8)))
        for key in tracker.take_wanted_views():
            asked.append(key.segment)
            tracker.learn(ModelView(key, view, ribbed_m, sigma_m, normal))

    assert set(Run(replace(WALL, outages=BREAK), answer=answer).poses.segments) == {0, 1}
    assert 0 in asked


def test_after_six_seconds_of_darkness_the_pilot_lands_with_one_map(tmp_path, monkeypatch):
    monkeypatch.setattr("cairn_tracking.loops.joins._QUORUM", 100)  # so that it takes ICP's word
    flight, config = recording(replace(WALL, outages=Outages(black_s=((9.0, 15.0),)))), load_config()
    fly(flight, Tracker(flight.rig, config.tracking), tmp_path, config, Meter(), mapping=True)
    with Scan(tmp_path) as scan:
        poses, submaps = scan.poses("landed"), list(scan.submaps("landed"))
        stamps_ns = [scan.keyframe(index).stamp_ns for index in range(len(poses))]
    assert len(set(poses.segments)) == 1
    middle = len(poses) - 5
    world_from_map = true_cameras(WALL, stamps_ns)[middle] @ invert(poses.map_from_camera[middle])
    for stretch in (0, 1):
        surfels = gather(
            [submap for submap in submaps if submap.key.segment == stretch], poses, poses.segments[0]
        )
        points_m = transform_points(world_from_map, surfels["position_m"][::50].astype(float))
        assert len(points_m) > 50
        assert np.median(simulation(WALL.filmed()).surface.distance_m(points_m)) < 0.08


def test_identical_bays_close_true_loops_only():
    run = Run(replace(BAYS, outages=COAST))
    assert run.tracker.progress()["loops"] >= 2
    assert run.error_m() < 0.08


def test_identical_bays_stay_apart_when_nothing_tells_them_apart(tmp_path):
    run = Run(replace(BAYS, outages=BREAK))
    assert set(run.poses.segments) == {0, 1}
    with run.store(tmp_path) as scan:
        assert set(join_segments(scan).segments) == {0, 1}


def test_rtk_tells_identical_bays_apart():
    run = Run(replace(BAYS, outages=BREAK, gnss=RTK))
    assert len(set(run.poses.segments)) == 1
    assert run.error_m() < 0.1


def test_places_keep_their_budget_and_still_close_loops(monkeypatch):
    monkeypatch.setattr(places, "_MOST_BYTES", 900_000)
    run = Run(WALL)
    kept = run.tracker._logbook._atlas._places.kept
    assert 5 <= len(kept) <= 10
    assert run.tracker.progress()["loops"] >= 1
