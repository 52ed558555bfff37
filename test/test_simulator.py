"""The simulated flight: its sensors and files agree with its truth."""

import json
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from rosbags.interfaces import QosDurability
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.imu import NOISE, simulate_imu
from cairn_bringup.simulator.motion import Motion
from cairn_bringup.simulator.navigation import ORIGIN, simulate_barometer, simulate_gnss
from cairn_bringup.simulator.plan import DEMO, EPOCH_NS, SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_bringup.simulator.truth import write_ply
from cairn_core.errors import InputError
from cairn_core.geometry import GRAVITY_M_S2, pose_from_row
from cairn_core.measurements import GNSS, IMU, PRESSURE
from cairn_core.tum import read_poses

RATE_HZ = DEMO.imu.rate_hz
TINY = replace(SHORT, wall_width_m=8.0, wall_height_m=4.5, image_size=(100, 75), image_rate_hz=4.0)


def read_bag(folder):
    """Each topic's (time of logging, message) pairs, and its connection."""
    topics = defaultdict(list)
    with AnyReader([folder / "bag"]) as reader:
        for connection, logged_ns, data in reader.messages():
            topics[connection.topic].append((logged_ns, reader.deserialize(data, connection.msgtype)))
        return topics, {connection.topic: connection for connection in reader.connections}


def stamp_s(message):
    return (message.header.stamp.sec * 10**9 + message.header.stamp.nanosec - EPOCH_NS) * 1e-9


def test_integrating_the_perfect_imu_gives_the_true_path():
    motion = Motion(DEMO)
    times_s = np.arange(0.0, motion.duration_s, 1 / RATE_HZ)
    truth, rates = motion.pose(times_s), motion.turn_rate_rad_s(times_s)
    attitudes = [truth[0, :3, :3]]
    for turn in Rotation.from_rotvec((rates[:-1] + rates[1:]) / 2 / RATE_HZ).as_matrix():
        attitudes.append(attitudes[-1] @ turn)
    accel = Rotation.from_matrix(attitudes).apply(motion.specific_force_m_s2(times_s)) - [0, 0, GRAVITY_M_S2]
    velocity = cumulative_trapezoid(accel, times_s, axis=0, initial=0)
    position = truth[0, :3, 3] + cumulative_trapezoid(velocity, times_s, axis=0, initial=0)
    assert np.abs(attitudes - truth[:, :3, :3]).max() < 1e-4
    assert np.abs(position - truth[:, :3, 3]).max() < 0.002


@pytest.mark.parametrize("seed", range(4))
def test_the_drone_rests_then_flies_its_rows_leaning_into_its_acceleration(seed):
    plan = replace(DEMO, seed=seed)
    motion = Motion(plan)
    times_s = np.arange(0.0, motion.duration_s, 0.01)
    poses = motion.pose(times_s)
    x, y, z = poses[:, :3, 3].T
    assert np.abs(poses[times_s <= plan.rest_s] - poses[0]).max() < 1e-12
    assert z.min() > z[0] - 1e-9
    assert np.abs(y + plan.distance_m).max() < 0.6
    for height_m in (0.25 * plan.wall_height_m, 0.75 * plan.wall_height_m):
        assert np.ptp(x[np.abs(z - height_m) < 0.4]) > 10
    assert 4 < np.degrees(np.arccos(poses[:, 2, 2].min())) < 20
    assert np.abs(motion.specific_force_m_s2(times_s)[:, :2]).max() < 0.8  # only drag acts sideways


def test_the_imu_has_its_stated_noise_a_bias_and_vibrates_only_in_flight():
    motion = Motion(SHORT)
    imu = np.array(simulate_imu(SHORT, motion), IMU)
    times_s = (imu["stamp_ns"] - EPOCH_NS) * 1e-9
    gyro = imu["gyro_rad_s"] - motion.turn_rate_rad_s(times_s)
    accel = imu["accel_m_s2"] - motion.specific_force_m_s2(times_s)
    resting, flying = times_s < SHORT.rest_s, times_s > SHORT.rest_s + 1
    assert gyro[resting].std(axis=0) == pytest.approx(NOISE.gyro_rad_s_rthz * RATE_HZ**0.5, rel=0.15)
    assert accel[resting].std(axis=0) == pytest.approx(NOISE.accel_m_s2_rthz * RATE_HZ**0.5, rel=0.15)
    assert accel[flying].std(axis=0) == pytest.approx(SHORT.vibration_m_s2, rel=0.15)
    assert 0.01 < np.linalg.norm(accel[resting].mean(axis=0)) < 0.2
    assert accel[flying].mean(axis=0) == pytest.approx(accel[resting].mean(axis=0), abs=0.015)


def test_gnss_and_barometer_follow_the_flight():
    motion = Motion(DEMO)
    gnss, baro = np.array(simulate_gnss(DEMO, motion), GNSS), simulate_barometer(DEMO, motion)
    truth_m = motion.pose((gnss["stamp_ns"] - EPOCH_NS) * 1e-9)[:, :3, 3]
    north_m = np.radians(gnss["latitude_deg"] - ORIGIN[0]) * 6.371e6
    east_m = np.radians(gnss["longitude_deg"] - ORIGIN[1]) * 6.371e6 * np.cos(np.radians(ORIGIN[0]))
    sigmas = (np.column_stack([east_m, north_m, gnss["altitude_m"] - ORIGIN[2]]) - truth_m) / gnss["sigma_m"]
    assert 1 < np.abs(sigmas).max() < 4
    pa_per_m = np.polyfit(truth_m[:, 2], np.array(baro, PRESSURE)["pressure_pa"], 1)[0]
    assert pa_per_m == pytest.approx(-1.17 * GRAVITY_M_S2, rel=0.1)  # the air's density there


def test_the_bag_holds_the_rig_and_pictures_taken_at_the_true_poses(flight):
    simulation = Simulation(SHORT)
    topics, connections = read_bag(flight)
    images = topics["/camera/image_raw/compressed"]
    assert len(images) == len(topics["/camera/camera_info"]) == 175
    assert len(topics["/gnss/fix"]) == len(topics["/baro/pressure"]) == 59
    assert connections["/tf_static"].ext.offered_qos_profiles[0].durability == QosDurability.TRANSIENT_LOCAL

    info, mount = topics["/camera/camera_info"][0][1], topics["/tf_static"][0][1].transforms[0]
    assert np.array_equal(info.k.reshape(3, 3), simulation.rig.camera.pinhole.matrix)
    assert tuple(info.d) == simulation.rig.camera.distortion
    assert mount.header.frame_id == topics["/imu/data_raw"][0][1].header.frame_id
    assert mount.child_frame_id == info.header.frame_id
    shift, turn = mount.transform.translation, mount.transform.rotation
    body_from_camera = pose_from_row([shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w])

    stamps_ns, poses = read_poses(flight / "truth.tum")
    times_s = (stamps_ns - EPOCH_NS) * 1e-9
    assert np.array_equal(times_s, [stamp_s(message) for _, message in topics["/imu/data_raw"]])
    assert np.abs(poses - simulation.motion.pose(times_s)).max() < 1e-7

    logged_ns, image = images[100]
    assert (logged_ns - EPOCH_NS) * 1e-9 - stamp_s(image) == pytest.approx(0.03)
    photo = cv2.imdecode(image.data, cv2.IMREAD_COLOR)[..., ::-1].astype(float)
    misfits = [
        np.abs(photo - simulation.render(pose @ body_from_camera).rgb).mean()
        for pose in simulation.motion.pose(stamp_s(image) + np.array([-0.003, 0.0, 0.003]))
    ]
    assert np.argmin(misfits) == 1
    assert misfits[1] < 6


def test_the_scorer_passes_the_true_surface_and_fails_a_bare_plane(flight, shared, tmp_path):
    def score(points_m):
        write_ply(tmp_path / "surface.ply", points_m)
        command = [shared / "tools/score.py", flight, flight / "truth.tum", tmp_path / "surface.ply"]
        return json.loads(subprocess.check_output([sys.executable, *command]))

    surface, rng = Simulation(SHORT).surface, np.random.default_rng(0)
    low, high = surface.bounds_m[surface.bounds_m[:, 0, 1] < 1].transpose(1, 0, 2)
    areas = np.sort(high - low)[:, 1:].prod(axis=1) * (high[:, 2] > 0) * (high[:, 1] < 1)
    faces = rng.choice(len(areas), 200_000, p=areas / areas.sum())
    points_m = rng.uniform(low[faces], high[faces])
    assert (true := score(points_m))["f_score"] > 0.98
    assert true["relief_recall"] > 0.98
    assert score(points_m * [1, 0, 1])["f_score"] < 0.8


def test_one_plan_gives_identical_files_and_another_seed_gives_others(tmp_path):
    def files(name, plan):
        write_flight(tmp_path / name, plan)
        return {path.name: path.read_bytes() for path in (tmp_path / name).rglob("*.*")}

    first, other = files("first", TINY), files("other", replace(TINY, seed=1))
    assert first == files("again", TINY)
    assert all(first[name] != other[name] for name in ("bag.mcap", "truth.tum", "truth_mesh.ply"))


def test_a_recording_can_start_in_mid_air_with_raw_images_on_another_clock(tmp_path):
    plan = replace(TINY, start_s=5.0, time_offset_s=0.1, raw_images=True, storage="sqlite3")
    write_flight(tmp_path, plan)
    topics, _ = read_bag(tmp_path)
    assert (tmp_path / "bag/bag.db3").is_file()
    assert min(logged_ns for pairs in topics.values() for logged_ns, _ in pairs) == EPOCH_NS + 5 * 10**9
    assert read_poses(tmp_path / "truth.tum")[1][0, 2, 3] > 1.5
    simulation, image = Simulation(plan), topics["/camera/image_raw"][1][1]
    true = simulation.render(simulation.world_from_camera(stamp_s(image) + 0.1)).rgb
    on_the_wrong_clock = simulation.render(simulation.world_from_camera(stamp_s(image))).rgb
    photo = image.data.reshape(75, 100, 3).astype(float)
    assert 1 < np.abs(photo - true).mean() < np.abs(photo - on_the_wrong_clock).mean() / 2


def test_with_no_rows_the_drone_never_moves(tmp_path):
    write_flight(tmp_path, replace(TINY, rows=0, rest_s=3.0))
    stamps_ns, poses = read_poses(tmp_path / "truth.tum")
    assert np.ptp(stamps_ns) == 3 * 10**9
    assert np.abs(poses - poses[0]).max() < 1e-8


def test_impossible_requests_name_their_cause(tmp_path):
    with pytest.raises(InputError, match="speed_m_s cannot be 0"):
        replace(TINY, speed_m_s=0)
    with pytest.raises(InputError, match="Lower start_s"):
        write_flight(tmp_path, replace(TINY, start_s=60.0))
    (tmp_path / "bag").mkdir()
    with pytest.raises(InputError, match="already holds a recording"):
        write_flight(tmp_path, TINY)
