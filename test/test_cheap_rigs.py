"""What cheap rigs do, none of it declared: each is found, reported and allowed for."""

from dataclasses import replace

import numpy as np
import pytest

from cairn_bringup.simulator import imu, navigation
from cairn_bringup.simulator.faults import (
    Barometer,
    ClockDrift,
    Gnss,
    Imaging,
    Imu,
    Miscalibration,
    Outages,
    Route,
)
from cairn_bringup.simulator.film import Film, encode
from cairn_bringup.simulator.plan import EPOCH_NS, SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.earth import local_from_place
from cairn_core.measurements import Frame
from cairn_depth.photo import prepare
from tracking_runs import Flown, seconds

SMALL = replace(SHORT, seed=5, image_size=(400, 300))


@pytest.fixture
def fly(stream, tmp_path_factory):
    pictures = [m.photo() for m in stream if isinstance(m, Frame)]
    return lambda **faults: Flown(replace(SHORT, **faults), tmp_path_factory.mktemp("run"), pictures)


def warned_of(run, words):
    return any(words in warning for warning in run.report["warnings"])


def test_a_good_rig_is_left_as_calibrated_and_gets_no_warning(fly):
    run = fly()
    assert run.final_m < 0.01
    assert run.report["warnings"] == []
    assert run.report["focal_error"] == run.report["distortion_error"] == 0.0
    assert abs(run.report["readout_s"]) < 0.001 > abs(run.report["time_offset_s"])


@pytest.mark.parametrize(("offset_s", "start_s"), [(-0.2, 0.0), (0.2, 4.0), (0.07, 0.0)])
def test_a_large_time_offset_is_found_before_any_pose_is_published(fly, offset_s, start_s):
    run = fly(time_offset_s=offset_s, start_s=start_s)
    assert run.report["time_offset_s"] == pytest.approx(offset_s, abs=0.002)
    assert (run.report["segments"], warned_of(run, "time offset")) == (1, True)
    assert run.live_m < 0.05
    assert run.final_m < 0.02


def test_a_drifting_clock_is_followed(fly):
    run = fly(clock_drift=ClockDrift(by_s=0.012))
    assert run.report["time_offset_s"] == pytest.approx(0.012, abs=0.003)
    assert 0.005 < run.report["time_offset_drift_s"] < 0.013
    assert run.final_m < 0.02


def test_vibration_is_measured(fly):
    run = fly(vibration_m_s2=2.5, imu=Imu(broadband=8))
    noise = run.report["imu_noise"]
    assert noise["accel_m_s2_rthz"] == pytest.approx(8 * imu.NOISE.accel_m_s2_rthz, rel=0.35)
    assert noise["gyro_rad_s_rthz"] > 3 * imu.NOISE.gyro_rad_s_rthz
    assert run.final_m < 0.04


ROUGH = Imu(rate_hz=50, gyro_step_rad_s=0.001, accel_step_m_s2=0.01, jitter_s=0.002, stamp_step_s=0.001)


@pytest.mark.parametrize("sensor", [ROUGH, Imu(rate_hz=1000)], ids=["50 Hz, rough", "1000 Hz"])
def test_any_rate_of_imu_will_do(fly, sensor):
    run = fly(imu=sensor)
    assert run.live_m < 0.05
    assert run.final_m < 0.025


@pytest.mark.parametrize("share", [-0.03, 0.03])
def test_a_wrong_lens_is_refined_and_warned_of(fly, share):
    run = fly(miscalibration=Miscalibration(focal_share=share, k1=0.02))
    assert (1 + share) * (1 + run.report["focal_error"]) == pytest.approx(1, abs=0.005)
    assert run.report["distortion_error"] == pytest.approx(-0.02, abs=0.005)
    assert warned_of(run, "The lens is")
    assert run.final_m < 0.015


def test_the_camera_carries_the_pose_across_a_gap_in_the_imu(fly):
    run = fly(outages=Outages(imu_s=((6.0, 8.0),)))
    (warning,) = run.report["warnings"]
    assert run.report["frames_dropped"] == 0 and "longest gap was 2.0 s" in warning
    assert run.live_m < 0.05


def test_gnss_places_the_map_on_earth_and_bad_sensors_do_no_harm(fly):
    bad = Gnss(heading_deg=-70, latency_s=0.15, multipath_s=((9, 10),))
    without, run = fly(gnss=None, barometer=None), fly(gnss=bad, barometer=Barometer(0.3, wash_pa=20))
    assert without.report["earth"] is None
    assert run.final_m < without.final_m + 0.001
    earth, start_m = run.report["earth"], run.motion.pose(0.0)[:3, 3]
    place = np.array([earth["latitude_deg"], earth["longitude_deg"], earth["altitude_m"]])
    away_m = np.hypot(*local_from_place(place, np.array(navigation.ORIGIN))[:2])
    assert away_m == pytest.approx(np.hypot(*start_m[:2]), abs=3 * earth["horizontal_sigma_m"])
    # The map's x axis is where the camera first looked: the world's y, which lies 70 degrees east of north.
    assert earth["heading_deg"] == pytest.approx(70, abs=3 * earth["heading_sigma_deg"])


def test_a_mid_air_start_with_a_rolling_shutter_an_offset_and_heavy_vibration(tmp_path):
    shaken = {"vibration_m_s2": 2.5, "imu": Imu(broadband=5), "time_offset_s": 0.018, "start_s": 4.0}
    plan = replace(SMALL, imaging=Imaging(readout_s=0.03), **shaken)
    run = Flown(plan, tmp_path)
    assert run.report["readout_s"] == pytest.approx(0.03, abs=0.005)
    assert run.final_m < 0.04

    # Stereo gets the picture that a global shutter would have taken.
    keyframe, simulation = run.keyframes[-6][0], Simulation(plan)
    rolled = replace(keyframe, camera=replace(keyframe.camera, readout_s=0.0))
    true = simulation.render(simulation.world_from_camera((keyframe.stamp_ns - EPOCH_NS) * 1e-9)).rgb
    ideal = replace(rolled, photo=encode(plan, true))
    unrolled, skewed, wanted = (prepare(k, 10**6).grey[1].astype(float) for k in (keyframe, rolled, ideal))
    assert np.abs(unrolled - wanted).mean() < 0.7 * np.abs(skewed - wanted).mean()


def test_a_fisheye_that_starts_facing_the_sky_warns_and_then_tracks_through_changes_of_exposure(tmp_path):
    imaging = Imaging(fisheye=True, gain_steps=((6, 1.7), (8, 0.4)), flicker=0.08)
    run = Flown(replace(SMALL, imaging=imaging, route=Route(start_pitch_deg=80, levels_at_s=2.0)), tmp_path)
    assert run.report["warnings"] == ["The camera faced the sky at the start."]
    assert seconds(run.odometry[0]) < 6
    assert run.final_m < 0.03


def test_parts_that_share_no_wall_are_joined_by_the_imu_unless_it_has_a_gap(tmp_path):
    plan = replace(SMALL, wall_width_m=22.0, distance_m=4.0, speed_m_s=1.3, outages=Outages(((7.0, 13.0),)))
    pictures = list(Film(Simulation(plan)))
    run = Flown(plan, tmp_path / "bridged", pictures)
    assert (run.report["segments"], warned_of(run, "was bridged by the IMU")) == (1, True)
    assert run.final_m < 0.06
    assert len(list(tmp_path.glob("bridged/**/landed/trajectory.tum"))) == 2

    broken = replace(plan, outages=replace(plan.outages, imu_s=((9.0, 9.4),)))
    assert Flown(broken, tmp_path / "apart", pictures).report["segments"] == 2
