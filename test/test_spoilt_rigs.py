"""A good flight with a wrong rig: it is mapped truly, or the very fault is named. Never a wrong map."""

import json
import re
import shutil
from collections import deque
from dataclasses import astuple, replace
from itertools import islice, takewhile

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import spoiling as s
from cairn_bringup.cli import main
from cairn_bringup.simulator.faults import RTK, DepthCamera, Gnss, Imaging, Route
from cairn_bringup.simulator.film import Film
from cairn_bringup.simulator.log import open_flight
from cairn_bringup.simulator.plan import EPOCH_NS, SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.geometry import invert, make_pose
from cairn_core.measurements import IMU, Frame, ImuSample
from cairn_core.rig import ImuNoise
from cairn_core.tum import read_poses
from cairn_tracking.checkup.audit import _gain
from cairn_tracking.clipping import unclipped
from cairn_tracking.jitter import stamp_jitter_s
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.tracker import Tracker
from common.scoring import fit
from spoiling import ACCEL, GYRO
from tracking_runs import DESK, DESK_RIG, TRUTH, Flown, blacked_out, frames_of, seconds

X = np.eye(3)[0]
IN_G, IN_DEGREES = s.scaled(ACCEL, 1 / 9.80665), s.scaled(GYRO, np.degrees(1))
Z_DOWN = [s.scaled(field, [1, -1, -1]) for field in (GYRO, ACCEL)]
MID_AIR = [s.silent(topic, (0, 4)) for topic in (s.IMAGE, s.IMU)]
NAMED_Z_DOWN = [
    s.edited(s.IMU, lambda sample: setattr(sample.header, "frame_id", "base_link_ned")),
    s.edited(s.MOUNT, lambda links: setattr(links.transforms[0].header, "frame_id", "base_link")),
]


def errors(stamps_ns, poses, truth=TRUTH):
    """Of the path after a rigid fit, in metres; and of its size, as a share."""
    flown_m = np.array(poses)[:, :3, 3]
    true_m = truth.motion.pose((np.array(stamps_ns) - EPOCH_NS) * 1e-9)[:, :3, 3]
    sizes_m = [np.linalg.norm(path_m.std(axis=0)) for path_m in (flown_m, true_m)]
    return fit(flown_m, true_m)[1], abs(sizes_m[0] / sizes_m[1] - 1)


def live_errors(odometry, truth=TRUTH):
    return errors([each.stamp_ns for each in odometry], [each.odom_from_body for each in odometry], truth)


@pytest.fixture
def track(flight, tmp_path):
    def run(*spoilers):
        bag = s.spoil(flight / "bag", tmp_path / "bag", *spoilers)
        return main(["track", str(bag), "--out", str(tmp_path / "run")])

    return run


def report_of(folder):
    return json.loads((folder / "run/report.json").read_text())


COPED = {  # the spoilers, and words of each warning
    "degrees, from rest": ([IN_DEGREES], ["degrees a second, and was converted"]),
    "g, degrees and a named z down, in mid-air": (
        [IN_G, IN_DEGREES, *Z_DOWN, *NAMED_Z_DOWN, *MID_AIR],
        ["in g, and was converted", "degrees a second, and was converted"],
    ),
}


@pytest.mark.parametrize(("spoilers", "words"), COPED.values(), ids=COPED)
def test_other_units_are_converted_openly_and_cost_no_frame(track, tmp_path, spoilers, words):
    assert track(*spoilers) == 0
    report, (stamps_ns, poses) = report_of(tmp_path), read_poses(tmp_path / "run/trajectory.tum")
    assert all(each in warning for each, warning in zip(words, report["warnings"], strict=True))
    assert len(stamps_ns) >= report["frames"] - 2
    assert np.less(errors(stamps_ns, poses), (0.01, 0.005)).all()


def test_clipped_vibration_is_named_and_leaves_the_scale_alone(track, tmp_path):
    assert track(s.shaken(ACCEL, 1.0), s.readings(ACCEL, lambda values: values.clip(-11, 11))) == 0
    assert "accelerometer clips at 11 m/s2" in report_of(tmp_path)["warnings"][0]
    assert errors(*read_poses(tmp_path / "run/trajectory.tum"))[1] < 0.035  # taken as they come, 0.08


def test_another_cameras_principal_point_is_not_said_to_be_allowed_for(track, tmp_path):
    assert track(s.intrinsics(lambda k: np.add(k, [0, 0, 50, 0, 0, 30, 0, 0, 0]))) == 0
    (warning,) = report_of(tmp_path)["warnings"]
    assert "several percent off" in warning and "principal point" in warning
    assert 0.01 < errors(*read_poses(tmp_path / "run/trajectory.tum"))[1] < 0.08


def test_frames_that_are_stamped_on_arrival_leave_no_misfit(track, tmp_path):
    rng = np.random.default_rng(0)
    assert track(s.restamped(s.IMAGE, lambda at_ns: at_ns + int(min(rng.exponential(1e7), 4e7)))) == 0
    assert "stamps jitter" in report_of(tmp_path)["warnings"][0]
    assert np.less(errors(*read_poses(tmp_path / "run/trajectory.tum")), (0.015, 0.007)).all()
    assert np.less(errors(*read_poses(tmp_path / "run/trajectory_live.tum")), (0.03, 0.015)).all()


def test_jitter_is_measured_and_neither_dropped_frames_nor_a_slowing_camera_are_any():
    rng = np.random.default_rng(0)
    beats_ns = EPOCH_NS + np.flatnonzero(rng.random(600) < 0.5) * 33_333_333
    assert stamp_jitter_s(beats_ns) == stamp_jitter_s(np.linspace(33e6, 48e6, 100).cumsum()) == 0
    late_ns = rng.normal(0, 2e6, len(beats_ns)).astype(int)
    assert stamp_jitter_s(beats_ns + late_ns) == pytest.approx(np.diff(late_ns).std() * 1e-9, rel=0.25)


def test_one_ill_placed_keyframe_is_no_fault_of_the_gyro():
    imu, times_s = np.zeros(2400, IMU), np.arange(24) * 0.5
    imu["stamp_ns"] = np.arange(2400) * 5_000_000
    imu["gyro_rad_s"][:, 0] = 0.04 * np.cos(imu["stamp_ns"] * 2e-9)
    bodies = make_pose(
        Rotation.from_rotvec(np.outer(0.02 * np.sin(2 * times_s), X)).as_matrix(), np.zeros((24, 3))
    )
    assert _gain(times_s, bodies, imu, X) == pytest.approx((1, 0), abs=0.01)
    bodies[0, :3, :3] = Rotation.from_rotvec(-0.08 * X).as_matrix()
    gain, sigma = _gain(times_s, bodies, imu, X)
    assert 0.2 < 1 - gain < 3 * sigma


def test_a_saturated_turn_is_doubted_and_a_coarse_sensor_is_not():
    imu, noise, rng = np.zeros(60, IMU), np.array([2e-4, 4e-3, 0, 0]), np.random.default_rng(0)
    imu["stamp_ns"], imu["accel_m_s2"] = np.arange(60) * 5_000_000, rng.normal(10.5, 0.05, (60, 3)).round(1)
    assert unclipped(imu, noise)[0] is imu
    turn_rad_s = 7 * np.sin(np.linspace(0, np.pi, 60))
    imu["gyro_rad_s"][:, 2] = turn_rad_s.clip(max=4.4)
    restored, doubted = unclipped(imu, noise)
    lost_rad = (turn_rad_s - restored["gyro_rad_s"][:, 2]).sum() * 0.005
    assert max(abs(lost_rad), 0.2) < doubted[0] * np.sqrt(0.3) and doubted[1] == noise[1]


STOPPED = {  # the spoilers, words of the error, and the true mount's turn about the IMU's x axis
    "a negated accelerometer": ([s.scaled(ACCEL, -1)], "fit the flight as -x, -y, -z", None),
    "z down, undeclared, in g": ([IN_G, *Z_DOWN], "forward-right-down", 180),
    "an inverted transform": ([s.inverted()], "The inverse fits", 0),
    "another rig's transform": ([s.turned(0, 30, 0)], "30 degrees off", 0),
    "a mirror image": ([s.pictures(lambda grey: grey[:, ::-1].copy())], "mirrored picture", None),
    "another camera's intrinsics": ([s.focal(2)], r"focal length of 4[789]\d px, not 960", None),
}


@pytest.mark.parametrize(("spoilers", "words", "turn_deg"), STOPPED.values(), ids=STOPPED)
def test_a_rig_that_cannot_start_is_stopped_early_with_its_very_fault(
    track, tmp_path, capsys, monkeypatch, spoilers, words, turn_deg
):
    monkeypatch.setattr(Tracker, "close", lambda _: pytest.fail("it flew to the end"))
    assert track(*spoilers) == 2
    error = capsys.readouterr().err
    assert re.search(words, error) and not (tmp_path / "run").exists()
    assert ("T_imu_cam: [[" in error) == (turn_deg is not None)
    if turn_deg is not None:
        given = np.array(json.loads(re.search(r"\[\[.*\]\]", error)[0]))
        true = Rotation.from_euler("x", turn_deg, degrees=True).as_matrix() @ TRUTH.rig.body_from_camera[:3]
        assert given[:3] == pytest.approx(true, abs=0.02)


REFUSED = {  # these pass for a flight
    "swapped axes": (s.readings(ACCEL, lambda values: values[[1, 0, 2]]), "fit the flight as y, x, z"),
    "a gyro's gain": (s.scaled(GYRO, 1.1), r"The gyro reads 1\.(09|10|11) times"),
    "one axis's gain": (s.scaled(GYRO, [1, 1, 1.15]), r"1\.1\d times the true turn in a pan"),
    "another crop": (s.focal(0.4), "of another camera, crop"),
    "another lens's shape": (s.intrinsics(lambda k: k * [0.9, 1, 1, 1, 1.1, 1, 1, 1, 1]), "another camera"),
}


@pytest.mark.parametrize(("spoiler", "words"), REFUSED.values(), ids=REFUSED)
def test_a_flight_with_a_fault_is_kept_but_refused_and_the_lens_gets_no_blame(
    track, tmp_path, capsys, spoiler, words
):
    assert track(spoiler, *(s.silent(topic, (9, 99)) for topic in (s.IMAGE, s.IMU))) == 2
    report = report_of(tmp_path)
    assert re.search(words, report["fault"]) and report["fault"] in capsys.readouterr().err
    said = " ".join(report["warnings"])
    assert "cannot be trusted" in said and "allows for it" not in said
    assert (tmp_path / "run/scan.db").exists()


def test_a_misfit_that_ruins_the_size_or_that_a_wrong_lens_leaves_is_a_fault(shared, tmp_path, capsys):
    folder = shutil.copytree(
        shared / "data/euroc_mh05/mav0", tmp_path / "mav0", copy_function=shutil.copyfile
    )
    frames, lens, imu = (folder / name for name in ("cam0/data.csv", "cam0/sensor.yaml", "imu0/data.csv"))
    frames.write_text("".join(frames.read_text().splitlines(True)[:320]))
    stated, rows = lens.read_text(), imu.read_text().splitlines(True)
    lens.write_text(stated.replace("458.654, 457.296", "390, 389"))
    assert main(["track", str(folder), "--out", str(tmp_path / "lens")]) == 2
    assert "of another camera" in capsys.readouterr().err
    lens.write_text(stated)
    imu.write_text("".join(rows[:2200] + [f"{int(row[:19]) + 7 * 10**8}{row[19:]}" for row in rows[2200:]]))
    assert main(["track", str(folder), "--out", str(tmp_path / "clock")]) == 2
    assert "the clocks" in capsys.readouterr().err


def test_finishing_and_export_refuse_such_a_flight_too(track, tmp_path, capsys):
    assert track(s.scaled(GYRO, 1.1), *(s.silent(topic, (6.5, 99)) for topic in (s.IMAGE, s.IMU))) == 2
    assert main(["finish", str(tmp_path / "run")]) == 2
    assert main(["export", str(tmp_path / "run"), "--out", str(tmp_path / "show")]) == 2
    assert capsys.readouterr().err.count("The gyro reads") == 3 and not (tmp_path / "show").exists()


class Live:
    """As the node flies: a check's result comes some frames after it was asked for."""

    def __init__(self, measurements, rig=TRUTH.rig, **settings):
        self.tracker, waiting = Tracker(rig, TrackingSettings(**settings)), deque([None] * 5)
        self.steps, self.advice = [], []  # that which the pilot was shown, in order
        for measurement in measurements:
            self.steps += self.tracker.feed(measurement)
            if isinstance(measurement, Frame):
                waiting.append(None if any(waiting) else self.tracker.take_check())
                self.steps += self.tracker.accept(check()) if (check := waiting.popleft()) else []
                self.advice += {self.tracker.advice} - {*self.advice}
        self.steps += self.tracker.close()
        for check in filter(None, [*waiting, self.tracker.take_check()]):
            self.steps += self.tracker.accept(check())
        self.odometry = [step.odometry for step in self.steps if step.odometry]
        self.keyframes = [keyframe for step in self.steps for keyframe, _ in step.keyframes]
        self.warnings = self.tracker.progress()["warnings"]


def with_imu(stream, gyro=lambda values, _: values, accel=lambda values, _: values):
    """Each function gets a sensor's three values, and their time."""
    for m in stream:
        if isinstance(m, ImuSample):
            m = ImuSample(m.stamp_ns, gyro(np.array(m[1]), seconds(m)), accel(np.array(m[2]), seconds(m)))
        yield m


def test_in_flight_units_are_converted_and_the_pilot_is_told(stream):
    run = Live(with_imu(stream, lambda values, _: np.degrees(values), lambda values, _: values / 9.80665))
    assert seconds(run.odometry[0]) < 9 and {each.segment for each in run.odometry} == {0}
    assert np.less(live_errors(run.odometry), (0.05, 0.05)).all()
    assert "in g, and was converted" in run.advice[1] and "degrees a second" in run.advice[-1]


def test_in_flight_the_pilot_is_shown_the_fault_in_a_few_sentences(stream):
    run = Live(stream, replace(TRUTH.rig, body_from_camera=invert(TRUTH.rig.body_from_camera)))
    assert not run.odometry and not run.keyframes
    assert "The inverse fits" in run.advice[-1] and len(run.advice) <= 4


def test_a_gyro_that_fails_in_mid_flight_is_named_but_spoils_nothing_before(stream):
    run = Live(with_imu(stream, gyro=lambda values, time_s: values * (3 if time_s > 8.5 else 1)))
    assert "Tracking was lost" in " ".join(run.warnings) and not run.tracker.inspector.fault


def test_an_accelerometer_without_gravity_is_not_taken_to_be_in_g(stream):
    level = with_imu(stream, accel=lambda values, time_s: values - (0, 0, 9.81) + (max(1 - time_s, 0), 0, 0))
    run = Live(m for m in level if seconds(m) < 3)
    assert "with gravity left in" in run.advice[-1] and not run.warnings


@pytest.mark.parametrize("factor", [1e-3, 200], ids=["too low", "too high"])
def test_unrealistic_noise_figures_do_no_harm(stream, factor):
    declared = ImuNoise(*factor * np.array(astuple(ImuNoise(2e-4, 2e-3, 2e-5, 1e-3))))
    run = Live(stream, replace(TRUTH.rig, imu_noise=declared))
    assert np.less(live_errors(run.odometry), (0.1, 0.04)).all()
    assert ["unrealistically high" in warning for warning in run.warnings] == [True] * (factor > 1)


def test_a_pose_that_runs_away_is_declared_lost_and_what_was_good_is_kept(stream):
    pushed = with_imu(blacked_out(stream, 7, 9), accel=lambda values, time_s: values + 40 * (7 < time_s < 9))
    run = Live(pushed)
    assert any("Tracking was lost" in warning for warning in run.warnings)
    assert max(np.linalg.norm(each.velocity_body_m_s) for each in run.odometry) < 45
    poses = [step.poses for step in run.steps if step.poses][-1]
    first = [keyframe.stamp_ns for keyframe in run.keyframes if keyframe.key.segment == 0]
    assert 6.5 < (first[-1] - EPOCH_NS) * 1e-9 < 7.1
    bodies = poses.map_from_camera[: len(first)] @ invert(TRUTH.rig.body_from_camera)
    assert errors(first, bodies)[0] < 0.05


@pytest.fixture(scope="module")
def with_depth():
    plan = replace(SHORT, wall_width_m=12.0, wall_height_m=4.5, distance_m=2.5, depth_camera=DepthCamera())
    plan = replace(plan, image_size=(320, 240), image_rate_hz=10.0)
    recording = open_flight(plan)
    return list(recording.measurements()), recording.rig, Simulation(plan)


def test_endless_resets_keep_every_keyframe_and_get_one_sentence(with_depth):
    flown, rig, _ = with_depth
    run = Live([m for m in flown if seconds(m) % 2 < 1.2 - seconds(m) / 30], rig)
    poses = [step.poses for step in run.steps if step.poses][-1]
    assert len(poses) == len(run.keyframes) and len({each.key.segment for each in run.keyframes}) >= 4
    (warning,) = (warning for warning in run.warnings if "lost" in warning)
    assert re.match(r"Tracking was lost \d times, first 2\.\d s into the flight: the IMU was silent", warning)


def test_a_depth_camera_with_a_gyro_in_degrees_starts_again_and_is_true(with_depth):
    flown, rig, simulation = with_depth
    run = Live(with_imu(flown, gyro=lambda values, _: np.degrees(values)), rig)
    last = [each for each in run.odometry if each.segment == run.odometry[-1].segment]
    assert "degrees a second" in run.warnings[0] and not run.tracker.inspector.fault
    assert len(last) > 20 and live_errors(last, simulation)[0] < 0.05


def test_a_depth_camera_that_is_lost_again_and_again_has_a_fault(with_depth):
    flown, rig, _ = with_depth
    assert "IMU's axes" in Live(with_imu(flown, accel=lambda values, _: -values), rig).tracker.inspector.fault


@pytest.mark.parametrize("factor", [1.0, 0.85, 1.2])
@pytest.mark.parametrize("has_imu", [True, False])
def test_a_depth_camera_shows_a_wrong_lens(with_depth, has_imu, factor):
    flown, rig = with_depth[:2] if has_imu else (frames_of(DESK), DESK_RIG)
    true = rig.camera.pinhole
    lens = replace(true, fx=true.fx * factor, fy=true.fy * factor)
    run = Live(flown, replace(rig, camera=replace(rig.camera, pinhole=lens)))
    found_px = [int(px) for px in re.findall(r"focal length of (\d+) px", " ".join(run.warnings))]
    assert found_px == [pytest.approx(true.fx, rel=0.05)] * (factor != 1)
    assert ("of another camera" in run.tracker.inspector.fault) == (factor != 1)


def test_in_a_steady_glide_the_pilot_is_told_how_to_move_unless_gnss_shows_the_scale():
    plan = replace(SHORT, wall_width_m=34.0, speed_m_s=1.6, route=Route(calm_s=((0, 99),)), start_s=7.0)
    plan = replace(plan, image_size=(320, 240), image_rate_hz=8.0)
    pictures = list(islice(Film(Simulation(plan)), 17 * 8))

    def glide(gnss):
        recording = open_flight(replace(plan, gnss=gnss), pictures)
        return Live(takewhile(lambda m: seconds(m) < 16, recording.measurements()), recording.rig)

    unknown, known = glide(Gnss()), glide(RTK)  # 9 m are too few for a plain receiver
    assert not unknown.odometry and "Speed up and slow down" in unknown.advice[-1]
    assert len(known.odometry) > 15
    speeds_m_s = [np.linalg.norm(each.velocity_body_m_s) for each in known.odometry]
    assert speeds_m_s == pytest.approx([plan.speed_m_s] * len(speeds_m_s), rel=0.03)


def test_a_rolling_shutter_gets_its_keyframes_where_it_turns_slowly(tmp_path, monkeypatch):
    plan = replace(SHORT, image_size=(320, 240), imaging=Imaging(readout_s=0.05))
    pictures = list(Film(Simulation(plan)))

    def skewed(run):
        rates = run.motion.turn_rate_rad_s(np.array([seconds(keyframe) for keyframe, _ in run.keyframes]))
        return np.mean(np.degrees(np.linalg.norm(rates, axis=1)) * 0.05 > 0.6)

    run = Flown(plan, tmp_path / "choosing", pictures)
    monkeypatch.setattr("cairn_tracking.keyframing._SKEWED_PATIENCE", 1.0)
    other = Flown(plan, tmp_path / "blind", pictures)
    assert skewed(run) < 0.7 * skewed(other)
    assert run.report["readout_s"] == pytest.approx(0.05, abs=0.005) and run.final_m < 0.03
