"""The tracking stage on a simulated flight, clean and spoilt."""

import dataclasses

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.plan import EPOCH_NS, SHORT
from cairn_core.errors import InputError
from cairn_core.geometry import make_pose, transform_points
from cairn_core.measurements import Frame, ImuSample, OutsidePose
from cairn_core.scan import Scan
from cairn_tracking import trajectory
from cairn_tracking.corrections import MOUNT_TURN_RAD
from common.scoring import fit, fit_to_flight
from tracking_runs import TRUTH, Run, blacked_out, seconds


@pytest.fixture(scope="module")
def clean(stream):
    return Run(stream)


def test_a_flight_from_rest_is_tracked_in_metres_with_z_up(clean, flight, stream, tmp_path):
    assert clean.live_error_m(flight) < 0.04
    final = clean.finished(tmp_path)
    stamps_ns, poses = trajectory.revised(
        [leg.frames for _, leg in clean.keyframes], final.map_from_body, final.poses.segments
    )
    truth_from_map, error_m = fit_to_flight(flight, stamps_ns, poses)
    assert error_m < 0.02
    assert truth_from_map[2, 2] > np.cos(np.radians(1.0))
    assert len(stamps_ns) >= sum(isinstance(m, Frame) for m in stream) - 1
    assert (np.diff(stamps_ns) > 0).all()


def test_no_position_is_published_before_the_camera_has_moved(clean):
    assert SHORT.rest_s + 0.5 < seconds(clean.odometry[0]) < SHORT.rest_s + 3


def test_keyframes_are_numbered_without_gaps_and_listed_before_they_are_sent(clean):
    assert [keyframe.key.keyframe for keyframe, _ in clean.keyframes] == list(range(len(clean.keyframes)))
    tables = [step for step in clean.steps if step.poses]
    assert all(len(s.poses) > keyframe.key.keyframe for s in tables for keyframe, _ in s.keyframes)
    assert (np.diff([s.poses.revision for s in tables]) > 0).all()
    assert [s.poses.closed for s in tables] == [False] * (len(tables) - 1) + [True]


def test_legs_hold_every_sample_of_the_flight(clean, stream):
    first_ns, last_ns = clean.keyframes[0][0].stamp_ns, clean.keyframes[-1][0].stamp_ns
    flown = {m.stamp_ns for m in stream if isinstance(m, ImuSample) and first_ns <= m.stamp_ns <= last_ns}
    assert flown <= set(np.concatenate([leg.imu for _, leg in clean.keyframes])["stamp_ns"])
    assert (
        sum(len(leg.gnss) for _, leg in clean.keyframes)
        > 30
        < sum(len(leg.pressure) for _, leg in clean.keyframes)
    )


def anchor_misses_m(keyframe):
    known = keyframe.observations[np.isfinite(keyframe.observations["depth_m"])]
    points = np.c_[keyframe.camera.unproject(known["pixel"]), np.ones(len(known))] * known["depth_m"][:, None]
    return TRUTH.surface.distance_m(transform_points(TRUTH.world_from_camera(seconds(keyframe)), points))


def test_anchors_lie_on_the_building(clean):
    misses_m = anchor_misses_m(clean.keyframes[-3][0])
    assert len(misses_m) > 80
    assert np.median(misses_m) < 0.08


def test_a_start_in_mid_air_finds_an_undeclared_time_offset_and_gyro_bias(stream, flight, tmp_path):
    def spoil(m):
        if isinstance(m, ImuSample):
            return m._replace(gyro_rad_s=tuple(np.add(m.gyro_rad_s, [0.03, -0.05, 0.04])))
        return dataclasses.replace(m, stamp_ns=m.stamp_ns - 25_000_000) if isinstance(m, Frame) else m

    run = Run([spoil(m) for m in stream if seconds(m) > 4.0])
    assert run.live_error_m(flight) < 0.06
    assert run.finished(tmp_path).offsets_s == pytest.approx(0.025, abs=0.002)


def test_a_camera_mounted_two_degrees_off_its_calibration_is_found(stream, flight, tmp_path):
    turn_rad = np.radians([1.2, -1.0, 1.2])
    mount = TRUTH.rig.body_from_camera @ make_pose(Rotation.from_rotvec(-turn_rad).as_matrix(), np.zeros(3))
    run = Run(stream, dataclasses.replace(TRUTH.rig, body_from_camera=mount))
    assert run.live_error_m(flight) < 0.06
    assert run.finished(tmp_path).corrections[MOUNT_TURN_RAD] == pytest.approx(turn_rad, abs=np.radians(0.4))


def test_the_order_in_which_sensors_arrive_changes_nothing(clean, stream):
    run = Run(sorted(stream, key=lambda m: m.stamp_ns + 400_000_000 * isinstance(m, ImuSample)))
    assert np.array_equal(run.steps[-1].poses.map_from_camera, clean.steps[-1].poses.map_from_camera)


def with_stamp(m, stamp_ns):
    return (
        dataclasses.replace(m, stamp_ns=stamp_ns) if isinstance(m, Frame) else m._replace(stamp_ns=stamp_ns)
    )


SPOILERS = {
    "darkness": lambda stream: blacked_out(stream, 7.0, 8.0),
    "camera gap": lambda stream: [m for m in stream if not (isinstance(m, Frame) and 7 < seconds(m) < 8)],
    "imu gap": lambda stream: [m for m in stream if not (isinstance(m, ImuSample) and 7 < seconds(m) < 7.5)],
    "a third of the frames": lambda stream: [
        m for m in stream if not isinstance(m, Frame) or round(seconds(m) * 15) % 3 == 0
    ],
    "everything twice": lambda stream: [m for m in stream for _ in range(2)],
    "stamps far ahead": lambda stream: [
        with_stamp(m, m.stamp_ns + 10**12)
        if 6.0 <= seconds(m) < 6.003 or (7.0 < seconds(m) < 7.066 and isinstance(m, Frame))
        else m
        for m in stream
    ],
    "nan": lambda stream: [
        m._replace(accel_m_s2=(np.nan, 0, 0)) if isinstance(m, ImuSample) and i % 500 == 0 else m
        for i, m in enumerate(stream)
    ],
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_short_faults_are_bridged(stream, flight, spoil):
    run = Run(spoil(stream))
    assert {o.segment for o in run.odometry} == {0}
    assert seconds(run.keyframes[-1][0]) > 11
    assert run.live_error_m(flight) < 0.1


def test_a_long_loss_starts_a_segment_and_sends_nothing_from_the_dark(stream):
    run = Run(blacked_out(stream, 5.0, 7.0), coast_s=1.0)
    assert {keyframe.key.segment for keyframe, _ in run.keyframes} == {0, 1}
    assert not [keyframe for keyframe, _ in run.keyframes if 5.0 < seconds(keyframe) < 7.0]
    (warning,) = run.tracker.progress()["warnings"]
    assert "Tracking was lost" in warning


def test_a_camera_that_dies_is_reported(stream):
    run = Run([m for m in stream if not isinstance(m, Frame) or seconds(m) < 6.0])
    assert "The images stopped" in run.tracker.progress()["warnings"][0]


def test_a_scan_that_grows_while_it_is_finished_stays_unfinished(clean, tmp_path):
    first, second = [step for step in clean.steps if step.poses][:2]
    with Scan(tmp_path, create=True) as flying, Scan(tmp_path) as finishing:
        flying.set_rig(clean.rig)
        flying.append(first.keyframes, first.poses, {})
        finishing.snapshot()
        poses = finishing.poses("landed")
        flying.append(second.keyframes, second.poses, {})
        assert len(list(finishing.legs())) == len(poses)
        with pytest.raises(InputError, match="still being flown"):
            finishing.set_final(poses, [], {})
        assert flying.note("final") is None


def test_a_long_gap_in_both_sensors_ends_the_segment_and_finishing_joins_the_next(stream, flight, tmp_path):
    run = Run([m for m in stream if not 5.0 < seconds(m) < 7.0])
    assert "the IMU was silent for 2.0 s" in run.tracker.progress()["warnings"][0]
    final, stamps_ns = run.finished(tmp_path), np.array([keyframe.stamp_ns for keyframe, _ in run.keyframes])
    assert set(run.steps[-1].poses.segments) == {0, 1}
    assert len(set(final.poses.segments)) == 1
    assert fit_to_flight(flight, stamps_ns, final.map_from_body)[1] < 0.05


def test_finishing_ties_two_rows_together_across_a_blackout(tmp_path):
    write_flight(tmp_path, dataclasses.replace(SHORT, rows=2))
    run = Run(
        blacked_out(open_recording(tmp_path / "bag", [], None, ReadingSettings()).measurements(), 11.0, 14.0)
    )
    final = run.finished(tmp_path)
    stamps_ns = np.array([keyframe.stamp_ns for keyframe, _ in run.keyframes])
    assert final.ties >= 2
    assert fit_to_flight(tmp_path, stamps_ns, final.map_from_body)[1] < min(
        0.015, run.live_error_m(tmp_path) / 2
    )


def replayed(stream, times_s, vibration_m_s2=0.0):
    """The flight shown at `times_s`, frame by frame: backwards, or held where the drone is at rest."""
    rng = np.random.default_rng(0)
    frames = {round(seconds(m) * 15): m for m in stream if isinstance(m, Frame)}
    shown = [frames[max(round(time_s * 15), min(frames))] for time_s in times_s]
    flown_s, clock_s = np.array([seconds(frame) for frame in shown]), np.arange(len(shown)) / 15
    imu_s = np.arange(0, clock_s[-1], 0.005)
    at_s = np.interp(imu_s, clock_s, flown_s)
    gyro = TRUTH.motion.turn_rate_rad_s(at_s) * np.gradient(at_s, imu_s)[:, None] + rng.normal(
        0.002, 0.003, (len(at_s), 3)
    )
    accel = TRUTH.motion.specific_force_m_s2(at_s) + rng.normal(0.03, 0.04 + vibration_m_s2, (len(at_s), 3))
    measurements = [
        ImuSample(EPOCH_NS + round(t * 1e9), g, a) for t, g, a in zip(imu_s, gyro, accel, strict=True)
    ]
    measurements += [
        dataclasses.replace(f, stamp_ns=EPOCH_NS + round(t * 1e9))
        for t, f in zip(clock_s, shown, strict=True)
    ]
    return sorted(measurements, key=lambda m: m.stamp_ns), lambda t: TRUTH.motion.pose(
        np.interp(t, clock_s, flown_s)
    )


@pytest.mark.parametrize("vibration_m_s2", [0.0, 0.4], ids=["at rest", "hovering"])
def test_a_long_stop_makes_no_keyframes_and_does_not_drift(stream, vibration_m_s2):
    forwards = np.arange(15, 135) / 15
    measurements, true_pose = replayed(stream, np.r_[forwards[::-1], np.ones(450), forwards], vibration_m_s2)
    run = Run(measurements)
    assert not [keyframe for keyframe, _ in run.keyframes if 9 < seconds(keyframe) < 37]
    assert {o.segment for o in run.odometry} == {0}
    times_s, positions_m = (
        np.array([seconds(o) for o in run.odometry]),
        np.array([o.odom_from_body[:3, 3] for o in run.odometry]),
    )
    assert np.ptp(positions_m[(times_s > 9) & (times_s < 37)], axis=0).max() < 0.02
    assert fit(positions_m, true_pose(times_s)[:, :3, 3])[1] < 0.08


def test_waiting_on_the_ground_publishes_nothing_and_holds_few_keyframes(stream):
    waiting = Run(replayed(stream, np.ones(150))[0])
    assert not waiting.odometry and not waiting.keyframes
    assert "has not moved" in waiting.tracker.advice
    flown = Run(replayed(stream, np.r_[np.ones(450), np.arange(15, 90) / 15])[0])
    assert sum(seconds(keyframe) < 30 for keyframe, _ in flown.keyframes) <= 3
    assert sum(len(leg.frames) for _, leg in flown.keyframes) >= 520


def test_outside_poses_are_kept_and_give_anchors(stream):
    frames = [m for m in stream if isinstance(m, Frame)]
    run = Run(
        [m for f in frames for m in (OutsidePose(f.stamp_ns, TRUTH.motion.pose(seconds(f))), f)],
        outside_poses=True,
    )
    true = TRUTH.world_from_camera(np.array([seconds(keyframe) for keyframe, _ in run.keyframes]))
    assert run.steps[-1].poses.map_from_camera == pytest.approx(true)
    assert np.median(anchor_misses_m(run.keyframes[-3][0])) < 0.03


def test_large_images_are_tracked_at_a_smaller_size(stream, flight):
    camera = dataclasses.replace(TRUTH.rig.camera, pinhole=TRUTH.rig.camera.pinhole.resized(1280, 960))
    large = (
        dataclasses.replace(m, grey=cv2.resize(m.grey, (1280, 960))) if isinstance(m, Frame) else m
        for m in stream
    )
    run = Run(large, dataclasses.replace(TRUTH.rig, camera=camera))
    assert run.live_error_m(flight) < 0.05
    assert np.median(anchor_misses_m(run.keyframes[-3][0])) < 0.08
