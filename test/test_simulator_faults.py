"""Each of the simulator's faults does what it would to a real rig."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.signal import welch
from scipy.spatial.transform import Rotation

from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.simulator.faults import (
    RTK,
    Barometer,
    ClockDrift,
    Imaging,
    Imu,
    Miscalibration,
    Outages,
    Route,
    Stop,
    WhipPan,
)
from cairn_bringup.simulator.film import Film
from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.imu import NOISE, simulate_imu
from cairn_bringup.simulator.log import Log, open_flight
from cairn_bringup.simulator.motion import Motion
from cairn_bringup.simulator.navigation import ORIGIN, simulate_barometer, simulate_gnss
from cairn_bringup.simulator.plan import EPOCH_NS, SHORT
from cairn_bringup.simulator.shutter import Shutter
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.errors import InputError
from cairn_core.geometry import GRAVITY_M_S2, make_pose, transform_points
from cairn_core.measurements import GNSS, IMU, PRESSURE, Frame, ImuSample

SMALL = replace(SHORT, wall_height_m=4.5, distance_m=4.0, image_size=(160, 120), raw_images=True)
INSIDE = np.s_[12:-12, 12:-12]


@pytest.fixture(scope="module")
def render():
    return Simulation(SMALL).render


def picture(film, frame):
    return np.frombuffer(film[frame], np.uint8).reshape(120, 160, 3).astype(float)


def misfit(image, other):
    return np.abs(image.astype(float) - other)[INSIDE].mean()


def imu_errors(plan):
    """Times, and (N, 6) gyroscope and accelerometer readings less the truth."""
    motion = Motion(plan)
    imu = np.array(simulate_imu(plan, motion), IMU)
    times_s = (imu["stamp_ns"] - EPOCH_NS) * 1e-9
    true = np.hstack([motion.turn_rate_rad_s(times_s), motion.specific_force_m_s2(times_s)])
    return times_s, np.hstack([imu["gyro_rad_s"], imu["accel_m_s2"]]) - true


@pytest.mark.parametrize(
    ("change", "time_s"),
    [
        ({"route": Route(whip_pans=(WhipPan(6, 1, 30),))}, 6.3),
        ({"speed_m_s": 5.0, "wall_width_m": 20.0}, 4.4),
    ],
    ids=["turning", "flying straight"],
)
def test_a_rolling_shutter_matches_drawing_each_row_at_its_own_time(render, change, time_s):
    simulation = Simulation(replace(SMALL, imaging=Imaging(readout_s=0.08), **change))
    cameras = simulation.world_from_camera(time_s + 0.08 * (np.arange(120) - 59.5) / 120)
    by_rows = np.array([render(camera).rgb[row] for row, camera in enumerate(cameras)])
    instant = render(simulation.world_from_camera(time_s))
    assert misfit(Shutter(simulation).take(instant, time_s), by_rows) < 0.3 * misfit(instant.rgb, by_rows)


def test_motion_blur_matches_the_mean_of_many_instants(render):
    simulation = Simulation(
        replace(SMALL, imaging=Imaging(exposure_s=0.02), route=Route(whip_pans=(WhipPan(6),)))
    )
    cameras = simulation.world_from_camera(6.25 + np.linspace(-0.0095, 0.0095, 20))
    mean = np.mean([render(camera).rgb for camera in cameras], axis=0)
    instant = render(simulation.world_from_camera(6.25))
    assert misfit(Shutter(simulation).take(instant, 6.25), mean) < 0.15 * misfit(instant.rgb, mean)


def test_the_fisheye_is_150_degrees_wide_and_shows_points_where_opencv_projects_them():
    simulation = Simulation(replace(SMALL, imaging=Imaging(fisheye=True)))
    camera, film = simulation.rig.camera, Film(simulation)
    assert np.degrees(np.ptp(np.arctan(simulation.rays[59, :, 0]))) == pytest.approx(150, abs=2)
    view, world_from_camera = film.view(100)
    rows, columns = np.nonzero((view.depth_m > 0) & (picture(film, 100).max(axis=2) > 60))
    points_m = np.insert(simulation.rays, 2, 1.0, axis=2)[rows, columns] * view.depth_m[rows, columns, None]
    lens = (np.zeros(3), np.zeros(3), camera.pinhole.matrix, np.array(camera.distortion))
    pixels = cv2.fisheye.projectPoints(points_m[None], *lens)[0][0]
    assert np.ptp(columns) == 159
    assert np.percentile(np.abs(pixels - np.column_stack([columns, rows])), 99) < 0.01
    assert simulation.surface.distance_m(transform_points(world_from_camera, points_m)).max() < 0.002
    assert picture(film, 100)[:4, :4].max() < 12


def test_brightness_steps_clips_and_flickers(render):
    def film(**imaging):
        return Film(Simulation(replace(SMALL, imaging=Imaging(**imaging))), render)

    plain, stepped, flickering = film(), film(gain_steps=((0.5, 0.5), (1.0, 2.0))), film(flicker=0.1)
    assert stepped[7] == plain[7]
    assert picture(stepped, 8).mean() == pytest.approx(picture(plain, 8).mean() / 2, rel=0.01)
    assert misfit(picture(stepped, 16), np.minimum(2 * picture(plain, 16), 255)) < 3
    assert (picture(stepped, 16) > 250).mean() > 0.2
    levels = [picture(flickering, frame).mean() / picture(plain, frame).mean() for frame in range(6)]
    assert 0.14 < np.ptp(levels) < 0.2
    assert levels[:3] == pytest.approx(levels[3:], abs=0.002)  # 100 Hz at 15 frames a second beats at 5


def test_a_person_crosses_the_view_and_covers_most_of_it(render):
    plan = replace(SMALL, rest_s=6.0)
    bare, peopled = (
        Film(Simulation(replace(plan, imaging=Imaging(people_s=s))), render) for s in ((), (3.0,))
    )
    covered = [np.abs(picture(peopled, i) - picture(bare, i)).max(axis=2) > 4 for i in (15, 40, 45, 50, 75)]
    assert [mask.any() for mask in covered] == [False, True, True, True, False]
    assert covered[2].mean() > 0.75
    assert (np.nonzero(covered[1])[1].mean() - 80) * (np.nonzero(covered[3])[1].mean() - 80) < -400


def test_half_an_hour_at_rest_is_drawn_once_and_still_has_noise(render):
    drawn = []
    film = Film(
        Simulation(replace(SMALL, rows=0, rest_s=1800.0)), lambda pose: drawn.append(pose) or render(pose)
    )
    pictures = list(film)
    assert (len(pictures), len(drawn)) == (27_000, 1)
    assert len(set(pictures)) <= 150
    assert 1 < misfit(picture(film, 20_000), picture(film, 20_001)) < 3


def test_identical_bays_look_alike_from_one_bay_further_on(render):
    def likeness(draw):
        facing = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
        return misfit(*(draw(make_pose(facing, np.array([x_m, -2.0, 2.0]))).rgb for x_m in (4.0, 6.94)))

    assert likeness(Simulation(replace(SMALL, identical_bays=True)).render) < 1
    assert likeness(render) > 10


def test_a_flight_rounds_the_corner_facing_the_building_and_returns():
    simulation = Simulation(replace(SMALL, route=Route(corner=True, returns=True)))
    cameras = simulation.world_from_camera(np.linspace(5.0, simulation.motion.duration_s, 200))
    outermost = cameras[cameras[:, 1, 3].argmax()]
    assert outermost[:3, 2] == pytest.approx([-1, 0, 0], abs=0.2)
    assert outermost[:2, 3] == pytest.approx([16, 6.5], abs=0.8)  # the turn is rounded
    assert cameras[-1, :3, 3] == pytest.approx([2.5, -4, 2.25], abs=0.4)
    low_m, high_m = simulation.surface.bounds_m.swapaxes(0, 1)
    assert ((low_m[:, 0] > 11.6) & (high_m[:, 0] < 12) & (low_m[:, 1] > 1)).sum() > 50  # recessed windows


def test_the_perfect_imu_integrates_to_the_true_path_through_every_manoeuvre():
    stops = (Stop(4, 2, turn_deg=360), Stop(8, 0.5, landed=True))
    route = Route(True, 80, 0.5, stops, (WhipPan(6.5),), calm_s=((7, 8),))
    motion, step_s = Motion(replace(SMALL, route=route)), 0.001
    times_s = np.arange(0.0, 15.0, step_s)
    truth = motion.pose(times_s)
    attitudes = [truth[0, :3, :3]]
    for turn in Rotation.from_rotvec(motion.turn_rate_rad_s(times_s[:-1] + step_s / 2) * step_s).as_matrix():
        attitudes.append(attitudes[-1] @ turn)
    accel = np.einsum("nij,nj->ni", attitudes, motion.specific_force_m_s2(times_s)) - [0, 0, GRAVITY_M_S2]
    velocity = motion.velocity_m_s(0.0) + cumulative_trapezoid(accel, times_s, axis=0, initial=0)
    position = truth[0, :3, 3] + cumulative_trapezoid(velocity, times_s, axis=0, initial=0)
    assert truth[0, 2, 0] > 0.95  # its nose points at the sky
    assert np.abs(attitudes - truth[:, :3, :3]).max() < 1e-4
    assert np.abs(position - truth[:, :3, 3]).max() < 0.005


def test_a_hand_sways_and_trembles_with_the_rotors_off():
    plan = replace(SMALL, rest_s=8.0, route=Route(from_hand=True))
    motion, (times_s, errors) = Motion(plan), imu_errors(plan)
    held_s = times_s[times_s < 8]
    assert motion.pose(held_s)[:, 2, 3] == pytest.approx(1.3, abs=0.3)
    assert np.linalg.norm(motion.velocity_m_s(held_s), axis=1).mean() > 0.08
    hertz, power = welch(motion.turn_rate_rad_s(held_s)[:, 0], 200)
    assert 7.5 < hertz[hertz > 4][power[hertz > 4].argmax()] < 12.5
    assert errors[: len(held_s), 3:].std(axis=0).max() < 0.035


def test_hovers_glides_and_landings_are_steady_and_leave_the_later_flight_as_it_was():
    plan = replace(SMALL, wall_width_m=30.0)
    motion = Motion(replace(plan, route=Route(stops=(Stop(8, 5),), calm_s=((9, 17),))))
    assert np.abs(motion.velocity_m_s(np.linspace(9.5, 11.5))).max() < 1e-9
    assert np.abs(motion.velocity_m_s(np.linspace(14.5, 16.5)) - [1.2, 0, 0]).max() < 1e-9
    assert motion.throttle(np.linspace(8, 17)).min() == 1
    assert np.abs(motion.pose(22.0) - Motion(plan).pose(17.0)).max() < 1e-9

    motion = Motion(replace(plan, route=Route(stops=(Stop(8, 20, landed=True),))))
    times_s = np.arange(8.0, motion.duration_s, 0.01)
    resting = motion.pose(times_s[motion.throttle(times_s) == 0])
    assert len(resting) == pytest.approx(2000, abs=2)
    assert np.abs(resting - resting[0]).max() < 1e-9
    assert resting[0, 2, 3] == pytest.approx(0.25)
    assert motion.pose(times_s)[:, 2, 3].min() > 0.249


def test_a_slow_imu_folds_the_rotors_tones_down_and_loses_none_of_their_power():
    def tones(rate_hz):
        times_s, errors = imu_errors(replace(SMALL, imu=Imu(rate_hz=rate_hz)))
        hertz, power = welch(errors[times_s > 3, 3], rate_hz, nperseg=rate_hz)
        return hertz, power

    (hertz, power), (slow_hertz, slow_power) = tones(1000), tones(100)
    assert power[(hertz > 60) & (hertz < 95)].sum() > 0.95 * power.sum()
    assert slow_power[(slow_hertz > 100 - 95) & (slow_hertz < 100 - 60)].sum() > 0.95 * slow_power.sum()
    assert slow_power.sum() == pytest.approx(power.sum(), rel=0.4)


def test_broadband_vibration_and_warming_have_their_stated_sizes():
    imu = Imu(rate_hz=50, broadband=5, warming_rad_s=0.02, warming_s=60)
    times_s, errors = imu_errors(replace(SMALL, rest_s=120.0, vibration_m_s2=0.0, imu=imu))
    noise = np.repeat([NOISE.gyro_rad_s_rthz, NOISE.accel_m_s2_rthz], 3) * np.sqrt(50)
    assert errors[times_s > 121].std(axis=0) == pytest.approx(np.hypot(1, 5) * noise, rel=0.12)
    assert errors[times_s < 5].std(axis=0) == pytest.approx(noise, rel=0.15)
    warmed = errors[np.abs(times_s - 60) < 2, :3].mean(axis=0) - errors[times_s < 1, :3].mean(axis=0)
    assert np.linalg.norm(warmed) == pytest.approx(0.02 * (1 - 1 / np.e), abs=0.001)


def test_a_cheap_imu_rounds_its_readings_and_jitters_only_its_stamps():
    cheap = Imu(50, gyro_step_rad_s=0.001, accel_step_m_s2=0.01, jitter_s=0.003, stamp_step_s=0.001)
    rough, fine = (
        np.array(simulate_imu(replace(SMALL, imu=imu), Motion(SMALL)), IMU) for imu in (cheap, Imu(50))
    )
    assert set((rough["stamp_ns"] - fine["stamp_ns"]).tolist()) == set(
        range(-3_000_000, 3_000_001, 1_000_000)
    )
    for name, step in (("gyro_rad_s", 0.001), ("accel_m_s2", 0.01)):
        assert np.diff(np.unique(rough[name])).min() == pytest.approx(step)
        assert np.abs(rough[name] - fine[name]).max() <= step / 2


def test_gnss_reports_its_antenna_late_on_a_turned_wall_and_jumps():
    gnss = replace(RTK, heading_deg=90, antenna_m=(-0.4, 0, 0.3), latency_s=0.2, multipath_s=((6, 8),))
    motion = Motion(SMALL)
    fixes = np.array(simulate_gnss(replace(SMALL, gnss=gnss), motion), GNSS)
    times_s = (fixes["stamp_ns"] - EPOCH_NS) * 1e-9
    north_m = np.radians(fixes["latitude_deg"] - ORIGIN[0]) * 6.371e6
    east_m = np.radians(fixes["longitude_deg"] - ORIGIN[1]) * 6.390e6 * np.cos(np.radians(ORIGIN[0]))
    x, y, z, _ = (motion.pose(times_s - 0.2) @ [-0.4, 0, 0.3, 1]).T
    errors_m = np.column_stack([east_m + y, north_m - x, fixes["altitude_m"] - ORIGIN[2] - z])
    jumped = (times_s > 5.9) & (times_s < 7.9)
    errors_m[jumped] -= gnss.multipath_m
    assert np.abs(errors_m / gnss.sigma_m).max() < 4


def test_the_barometer_drifts_and_feels_the_rotors():
    plans = SMALL, replace(SMALL, barometer=Barometer(drift_pa_s=0.5, wash_pa=15))
    good, bad = (np.array(simulate_barometer(plan, Motion(plan)), PRESSURE)["pressure_pa"] for plan in plans)
    assert (bad - good)[[0, 5, 50]] == pytest.approx([0, 0.5, 5 + 15])


@pytest.mark.parametrize(("settling_s", "share"), [(0.0, 0.5), (Motion(SMALL).duration_s / 2, 1 - 1 / np.e)])
def test_the_time_offset_drifts_evenly_or_settles(settling_s, share):
    exposures = Log(
        Simulation(replace(SMALL, time_offset_s=0.1, clock_drift=ClockDrift(0.02, settling_s)))
    ).exposures
    offsets_s = [exposure.time_s - (exposure.stamp_ns - EPOCH_NS) * 1e-9 for exposure in exposures]
    assert offsets_s[0] == pytest.approx(0.1, abs=2e-4)
    assert np.median(offsets_s) == pytest.approx(0.1 + 0.02 * share, abs=2e-4)


@pytest.mark.parametrize("fisheye", [False, True])
def test_the_stream_is_what_the_bag_holds_faults_and_all(tmp_path, fisheye):
    plan = replace(
        SMALL,
        image_rate_hz=2.0,
        raw_images=fisheye,
        start_s=3.0,
        imaging=Imaging(fisheye=fisheye),
        miscalibration=Miscalibration((0, 2, 0), 0.03, 0.01),
        outages=Outages(black_s=((5, 6),), camera_s=((7, 8),), imu_s=((9, 9.5),)),
        imu=Imu(50, jitter_s=0.002),
        gnss=None,
    )
    simulation = Simulation(plan.filmed())
    write_flight(tmp_path, plan, simulation.render)
    bag, stream = (
        open_recording(tmp_path / "bag", [], None, ReadingSettings()),
        open_flight(plan, Film(simulation)),
    )
    read, streamed = list(bag.measurements()), list(stream.measurements())
    for one, other in zip(read, streamed, strict=True):
        assert one.stamp_ns == other.stamp_ns
        assert np.array_equal(one.grey, other.grey) if isinstance(one, Frame) else one == other

    true, stated = simulation.rig, bag.rig
    assert stated.camera == stream.rig.camera
    assert np.allclose(stated.body_from_camera, stream.rig.body_from_camera)
    assert stated.camera.pinhole.fx == pytest.approx(1.03 * true.camera.pinhole.fx)
    assert stated.camera.distortion[0] == pytest.approx(true.camera.distortion[0] + 0.01)
    assert stated.body_from_camera[:3, 2] @ true.body_from_camera[:3, 2] == pytest.approx(
        np.cos(np.radians(2))
    )

    levels = {round((m.stamp_ns - EPOCH_NS) * 1e-9, 1): m.grey.mean() for m in read if isinstance(m, Frame)}
    assert [time_s for time_s, level in levels.items() if level < 3] == [5.0, 5.5]
    assert levels.keys() & {6.5, 7.0, 7.5, 8.0} == {6.5, 8.0}
    assert np.diff([m.stamp_ns for m in read if isinstance(m, ImuSample)]).max() == pytest.approx(
        0.52e9, abs=5e6
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Imu(rate_hz=20), "rate_hz cannot be 20. Give 50.0 to 1000.0"),
        (lambda: Imu(jitter_s=0.003), "half a sample's period"),
        (lambda: Imaging(readout_s=float("nan")), "readout_s cannot be nan"),
        (lambda: Outages(black_s=(8, 10)), "Give pairs"),
        (lambda: Route(calm_s=((10, 8),)), "Give pairs"),
        (lambda: Stop(landed=True, turn_deg=90), "cannot turn on the ground"),
        (lambda: Motion(replace(SMALL, route=Route(stops=(Stop(5, 4), Stop(7, 1))))), "from 9.0 to"),
    ],
)
def test_impossible_faults_name_their_cause(make, message):
    with pytest.raises(InputError, match=message):
        make()
