"""Tracking with a depth camera: by hand through an office with no IMU, and on a drone with one."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from cairn_bringup import cli
from cairn_bringup.simulator.faults import DepthCamera, Outages
from cairn_bringup.simulator.log import open_flight
from cairn_bringup.simulator.plan import EPOCH_NS, SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.geometry import invert
from cairn_core.tum import read_poses
from cairn_tracking.changes import misfit, nudged
from cairn_tracking.links import compare, make_link
from cairn_tracking.rgbd.visual import NO_DEPTH
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.tracker import Step, Tracker
from common.rooms import Walk, flawless, stamp_ns
from common.scoring import fit
from tracking_runs import DESK, DESK_RIG, Run, frames_of

DRONE = replace(
    SHORT, wall_width_m=8.0, wall_height_m=4.5, distance_m=2.5, image_size=(320, 240), image_rate_hz=10.0
)


def truth(walk, stamps_ns):
    return walk.pose((np.array(stamps_ns) - stamp_ns(0.0)) * 1e-9)


def error_m(walk, stamps_ns, poses):
    return fit(np.array(poses)[:, :3, 3], truth(walk, stamps_ns)[:, :3, 3])[1]


def live_error_m(walk, run):
    return error_m(walk, [o.stamp_ns for o in run.odometry], [o.odom_from_body for o in run.odometry])


@pytest.mark.parametrize("stalled", ["depth", "grey"])
def test_a_camera_that_repeats_its_last_image_does_not_hold_the_pose_back(stalled):
    frames, tracker = list(frames_of(DESK)), Tracker(DESK_RIG, TrackingSettings())
    for index in range(30, 42):
        image = getattr(frames[29], stalled)
        image = image._replace(stamp_ns=frames[index].depth.stamp_ns) if stalled == "depth" else image
        frames[index] = replace(frames[index], **{stalled: image})
    poses = [step.odometry for frame in frames for step in tracker.feed(frame) if step.odometry]
    assert len(poses) == len(frames)
    assert error_m(DESK, [p.stamp_ns for p in poses], [p.odom_from_body for p in poses]) < 0.015
    assert "repeated its last image" in " ".join(tracker.progress()["warnings"])


def test_keyframes_wait_for_a_slow_depth_camera():
    frames = [replace(f, depth=None) if i % 5 else f for i, f in enumerate(frames_of(DESK))]
    tracker = Tracker(DESK_RIG, TrackingSettings())
    keyframes = [
        keyframe for frame in frames for step in tracker.feed(frame) for keyframe, _ in step.keyframes
    ]
    assert len(keyframes) > 4 and all(keyframe.depth for keyframe in keyframes)


def test_a_folder_is_mapped_upright_from_its_first_frame_and_finished_from_the_scan_alone(tmp_path):
    DESK.write(tmp_path / "desk")
    out = tmp_path / "out"
    assert cli.main(["map", str(tmp_path / "desk"), "--out", str(out), "--set", "depth.model=none"]) == 0
    stamps_ns, poses = read_poses(out / "trajectory.tum")
    assert len(poses) == len(DESK.times_s)
    assert error_m(DESK, stamps_ns, poses) < 0.01
    assert np.abs(poses[:, 2, :3] - truth(DESK, stamps_ns)[:, 2, :3]).max() < 0.03
    report, surfels = json.loads((out / "report.json").read_text()), (out / "surfels.ply").read_bytes()
    assert 50_000 < report["surfels"] < 0.3 * report["samples"]
    (out / "surfels.ply").unlink()
    assert cli.main(["finish", str(out)]) == 0
    assert (out / "surfels.ply").read_bytes() == surfels


def test_the_picture_holds_what_a_flat_wall_leaves_free():
    walk = flawless(Walk("wall", 2.0, width=320, rate_hz=15.0, shake=0.5, wall_contrast=0.4))
    assert live_error_m(walk, Run(frames_of(walk), DESK_RIG)) < 0.005
    blank = Run([replace(frame, grey=np.full_like(frame.grey, 99)) for frame in frames_of(walk)], DESK_RIG)
    assert "flat and blank" in blank.tracker.advice


def test_depth_alone_tracks_in_the_dark():
    run = Run([replace(frame, grey=np.zeros_like(frame.grey)) for frame in frames_of(DESK)], DESK_RIG)
    assert len(run.odometry) == len(DESK.times_s)
    assert live_error_m(DESK, run) < 0.025


def test_two_frames_far_apart_are_placed_from_no_guess_or_not_at_all():
    walk = flawless(Walk("desk", 1.5, rate_hz=1.0))
    (first, later), rig = frames_of(walk), replace(DESK_RIG, camera=walk.camera)
    found, true = Run([first, later], rig).odometry, truth(walk, [first.stamp_ns, later.stamp_ns])
    assert np.linalg.norm(true[1, :3, 3] - true[0, :3, 3]) > 0.4
    wrong = misfit(invert(true[0]) @ true[1], invert(found[0].odom_from_body) @ found[1].odom_from_body)
    assert np.abs(wrong).max() < 0.005

    run = Run([first, frames_of(replace(walk, seed=9))[1]], rig)  # another office
    assert len(run.odometry) == 1
    assert "did not fit the map" in run.tracker.progress()["warnings"][0]


def test_after_a_covered_lens_it_says_why_and_rejoins():
    tracker, advice, keyframes = Tracker(DESK_RIG, TrackingSettings()), set(), []
    for n, frame in enumerate(frames_of(DESK)):
        covered = replace(frame, grey=np.zeros_like(frame.grey), depth=None)
        steps = tracker.feed(covered if 30 <= n < 45 else frame)
        while job := tracker.take_job():
            steps += tracker.accept(job())
        advice.add(tracker.advice)
        keyframes += [keyframe for step in steps for keyframe, _ in step.keyframes]
    (last,) = tracker.close()
    assert NO_DEPTH in advice
    assert (keyframes[-1].key.segment, len(set(last.poses.segments))) == (1, 1)
    assert (
        error_m(DESK, [k.stamp_ns for k in keyframes], last.poses.map_from_camera[: len(keyframes)]) < 0.015
    )


def test_finishing_takes_out_drift_and_leaves_good_poses_alone(tmp_path):
    run = Run(frames_of(replace(flawless(DESK), seconds=7.0)), DESK_RIG)
    flown = run.steps[-1].poses
    np.testing.assert_allclose(
        run.finished(tmp_path / "good").poses.map_from_camera, flown.map_from_camera, atol=1e-9
    )

    drift = np.outer(np.linspace(0, 1, len(flown)), [0, 0, 0, 0.0, 0.0, 0.08])
    run.steps.append(Step(poses=replace(flown, map_from_camera=nudged(flown.map_from_camera, drift))))
    stamps_ns, final = [k.stamp_ns for k, _ in run.keyframes], run.finished(tmp_path / "drifted").poses
    assert error_m(DESK, stamps_ns, final.map_from_camera) < 0.5 * error_m(
        DESK, stamps_ns, run.steps[-1].poses.map_from_camera
    )


def test_someone_who_walks_past_does_not_carry_the_camera_along():
    walk = Walk("orbit", 20.0, seed=1, width=320, rate_hz=15.0, shake=0.6)
    frames, coat = frames_of(walk, 70).copy(), frames_of(DESK)[0].grey[40:, 120:195]
    coat = cv2.equalizeHist(coat)  # it has the best corners in view
    for n in range(20, 70):
        grey, depth_m, left = frames[n].grey.copy(), frames[n].depth.depth_m.copy(), 5 * (n - 20)
        grey[40:, left : left + 75] = coat
        depth_m[40:, left : left + 75] = 1.1 + 0.1 * np.linspace(-1, 1, 75) ** 2
        frames[n] = replace(frames[n], grey=grey, depth=frames[n].depth._replace(depth_m=depth_m))
    assert live_error_m(walk, Run(frames, DESK_RIG)) < 0.06


def test_with_an_imu_it_starts_at_rest_and_outlasts_the_depth(tmp_path):
    plan = replace(DRONE, depth_camera=DepthCamera(delay_s=0.01), outages=Outages(depth_s=((4.0, 9.0),)))
    recording, simulation = open_flight(plan), Simulation(plan)
    run = Run(recording.measurements(), recording.rig)
    assert len(run.odometry) >= recording.frame_count - 1
    assert {odometry.segment for odometry in run.odometry} == {0}
    times_s = np.array([keyframe.stamp_ns - EPOCH_NS for keyframe, _ in run.keyframes]) * 1e-9
    true = simulation.world_from_camera(times_s)
    landed, final = (poses.map_from_camera for poses in (run.steps[-1].poses, run.finished(tmp_path).poses))
    assert fit(landed[:, :3, 3], true[:, :3, 3])[1] < 0.03
    assert fit(final[:, :3, 3], true[:, :3, 3])[1] < 0.01


def test_a_links_jacobians_are_those_of_its_error():
    rng, step = np.random.default_rng(0), 1e-6
    *bodies, mount = nudged(np.eye(4)[None], rng.normal(size=(3, 6)))

    def rows(change):
        moved = nudged(np.array(bodies), np.array([change[3:9], change[10:16]]))
        turned = nudged(mount, np.pad(change[:3], (0, 3)))
        return compare(link, moved, np.tile(np.eye(6, 7), (2, 1, 1)), turned)[1][0]

    link = make_link(0, 1, invert(bodies[0] @ mount) @ bodies[1] @ mount, np.diag(rng.uniform(1, 9, 6)))
    slopes = np.array([rows(change)[:, -1] / step for change in step * np.eye(17)]).T
    assert rows(np.zeros(17))[:, :-1] == pytest.approx(slopes, abs=1e-4)
