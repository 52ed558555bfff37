"""`cairn calibrate` on simulated rigs that are waved before the board."""

import json
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from scipy.signal import butter, lfilter
from scipy.spatial.transform import Rotation

from cairn_bringup.calibrating.advice import UndeterminedError
from cairn_bringup.calibrating.fitting import fit_rig
from cairn_bringup.calibrating.results import cautions
from cairn_bringup.calibrating.views import gather_views
from cairn_bringup.cli import main
from cairn_bringup.simulator.faults import Imaging, Imu
from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.waved_bag import waved_imu, waved_pictures, write_uncalibrated, write_waving
from cairn_bringup.simulator.waving import Hand, Sheet, Waving
from cairn_core.calibration import Calibration
from cairn_core.errors import InputError
from cairn_core.images import compressed_frame
from cairn_core.measurements import Shot
from calibrating import errors

LIMITS = {"focal": 0.001, "centre_px": 0.7, "mount_deg": 0.15, "lever_m": 0.003}
LIMITS |= {"offset_s": 5e-4, "readout_s": 3e-4}


def small(hand=None, readout_s=0.03, exposure_s=0.004, fisheye=False, **flight):
    imaging = Imaging(fisheye, readout_s, exposure_s)
    plan = FlightPlan(seed=2, image_size=(320, 240), image_rate_hz=10, imaging=imaging, **flight)
    return Waving(plan, 16.0, hand or Hand(0.3, pace=1.3))


# Upside down, with a late clock, before a board that the printer shrank.
RIG = replace(small(time_offset_s=-0.27), mount_deg=(170, 20, -35), sheet=Sheet(square_m=0.0188))


def views_of(waving, pictures=None):
    shots = [Shot(t, partial(compressed_frame, t, jpeg)) for t, jpeg in pictures or waved_pictures(waving)]
    return gather_views([*shots, *waved_imu(waving)], [])


def assert_near(found, waving):
    assert found.camera.model == waving.rig.camera.model
    assert {name: error for name, error in errors(found, waving.rig).items() if error > LIMITS[name]} == {}


@pytest.fixture(scope="module")
def pictures():
    return list(waved_pictures(RIG))


@pytest.fixture(scope="module")
def views(pictures):
    return views_of(RIG, pictures)


@pytest.fixture(scope="module")
def bag(tmp_path_factory, pictures):
    folder = tmp_path_factory.mktemp("waved") / "bag"
    spoilt = [*pictures[:50], pictures[50]._replace(jpeg=b"junk"), *pictures[51:]]
    write_uncalibrated(folder, RIG, spoilt, waved_imu(RIG))
    return str(folder)


def test_a_bag_with_a_wrong_calibration_gives_the_true_rig(bag, tmp_path, capsys):
    out = tmp_path / "new/rig.yaml"
    assert main(["calibrate", bag, "--out", str(out)]) == 0
    assert_near(Calibration([out]).rig("camera", "imu"), RIG)
    said = capsys.readouterr().out
    assert "ruler is 188 mm long" in said
    assert "1 unusable images" in said


def test_a_flight_is_mapped_with_the_file(flight, tmp_path):
    waving = Waving(FlightPlan(image_rate_hz=10), 14.0, Hand(pace=1.3))
    write_waving(tmp_path / "bag", waving)
    file, run = tmp_path / "rig.yaml", tmp_path / "run"
    assert main(["calibrate", str(tmp_path / "bag"), "--out", str(file), "--ruler", "20,0 cm"]) == 0
    rig = Calibration([file]).rig("camera", "imu")
    assert_near(rig, waving)
    assert rig.camera.readout_s == 0
    options = ["--calibration", str(file), "--set", "depth.model=none"]
    assert main(["map", str(flight / "bag"), "--out", str(run), *options]) == 0
    report = json.loads((run / "report.json").read_text())
    assert report["surfels"] > 10_000
    assert report["segments"] == 1
    assert abs(report["focal_error"]) < 0.003
    assert np.linalg.norm(report["mount_error_deg"]) < 0.3


def test_with_no_imu_it_is_the_lens_alone(pictures, tmp_path, capsys):
    for stamp_ns, jpeg in pictures:
        (tmp_path / f"{stamp_ns}.jpg").write_bytes(jpeg)
    (tmp_path / "rgb.txt").write_text("".join(f"{t // 10**9}.{t % 10**9:09} {t}.jpg\n" for t, _ in pictures))
    out = tmp_path / "lens.yaml"
    assert main(["calibrate", str(tmp_path), "--out", str(out)]) == 0
    assert "lens alone" in capsys.readouterr().out
    assert "T_cam_imu" not in out.read_text()
    missed = errors(Calibration([out]).rig("camera", None), RIG.rig)
    assert missed["focal"] < 0.003
    assert missed["readout_s"] < 0.001


def test_nothing_is_overwritten_unasked_or_by_a_failure(bag, pictures, tmp_path):
    (out := tmp_path / "rig.yaml").write_text("mine")
    write_uncalibrated(tmp_path / "brief", RIG, pictures[:10], waved_imu(RIG))
    assert main(["calibrate", bag, "--out", str(out)]) == 2
    assert main(["calibrate", bag, "--out", str(out / "below"), "--overwrite"]) == 2
    assert main(["calibrate", bag, "--out", str(out), "--overwrite", "--ruler", "19.2"]) == 2
    assert main(["calibrate", str(tmp_path / "brief"), "--out", str(out), "--overwrite"]) == 3
    assert out.read_text() == "mine"
    assert main(["calibrate", bag, "--out", str(out), "--overwrite", "--set", "reading.imu=none"]) == 0
    assert "intrinsics" in out.read_text()


def test_a_fisheye_that_looks_down_with_a_slow_imu_and_uneven_stamps():
    waving = small(Hand(0.17, pace=1.3), fisheye=True, imu=Imu(50, jitter_s=0.001))
    waving = replace(waving, sheet=Sheet(lean_deg=90), mount_deg=(0, 90, 0), stamp_jitter_s=0.002)
    assert_near(fit_rig(views_of(waving)).rig, waving)


def test_sigmas_cover_the_errors_and_a_true_ruler_draws_no_warning(views):
    fit = fit_rig(views, 0.0188)
    ratios = [error / getattr(fit.sigmas, name) for name, error in errors(fit.rig, RIG.rig).items()]
    assert 0.3 < max(ratios) < 4
    assert cautions(fit, 0.0188) == []


@pytest.mark.parametrize("ruler_mm", [67, 280])
def test_a_wrong_ruler_does_not_reach_the_lever_arm(views, ruler_mm):
    fit = fit_rig(views, ruler_mm / 1e4)
    assert_near(fit.rig, RIG)
    assert f"188 mm long, not the {ruler_mm} mm" in cautions(fit, ruler_mm / 1e4)[0]


def test_an_autopilots_filters_a_gap_and_a_knock_do_no_harm(views):
    gyro, accel = np.hsplit(views.imu_readings, 2)
    readings = np.hstack([lfilter(*butter(2, hz, fs=200), x, axis=0) for hz, x in ((20, gyro), (10, accel))])
    readings[700:704] += (1, 0, 0, 0, 30, 0)
    kept = abs(views.imu_times_s - 9) > 0.4
    fit = fit_rig(replace(views, imu_times_s=views.imu_times_s[kept], imu_readings=readings[kept]))
    gyro_delay_s = 0.0109
    assert_near(replace(fit.rig, time_offset_s=fit.rig.time_offset_s - gyro_delay_s), RIG)


@pytest.mark.parametrize(
    ("gyro", "accel", "words"),
    [
        (1, 1 / 9.81, "in g"),
        (180 / np.pi, 1, "in degrees"),
        ((1, 1, -1), 1, "left-handed"),
        (1, -1, "sign is reversed"),
        (1, (1, -1, -1), "not the gyro's"),
    ],
)
def test_an_imus_wrong_units_and_axes_are_named(views, gyro, accel, words):
    factors = np.concatenate([np.broadcast_to(gyro, 3), np.broadcast_to(accel, 3)])
    with pytest.raises(InputError, match=words):
        fit_rig(replace(views, imu_readings=views.imu_readings * factors))


def test_another_clock_and_a_mirrored_picture_are_named(views, pictures):
    with pytest.raises(InputError, match="one clock"):
        fit_rig(replace(views, imu_times_s=views.imu_times_s - 1.8e9))
    grey = compressed_frame(0, pictures[0].jpeg).grey
    with pytest.raises(InputError, match="mirrored"):
        views_of(RIG, [(0, cv2.imencode(".png", grey[::-1].copy())[1].tobytes())])


def test_a_waved_board_or_a_loose_camera_is_refused(views):
    resting = np.random.default_rng(0).normal((0, 0, 0, 0, 0, 9.8), 0.01, views.imu_readings.shape)
    loose = views.imu_readings.copy()
    swing = Rotation.from_rotvec(np.outer(0.03 * np.sin(4 * views.imu_times_s), (0, 1, 0))).inv()
    loose[:, :3], loose[:, 3:] = swing.apply(loose[:, :3]), swing.apply(loose[:, 3:])
    loose[:, 1] += 0.12 * np.cos(4 * views.imu_times_s)
    for readings in (resting, loose):
        with pytest.raises(UndeterminedError, match="Move the rig, not the board, and fix the camera firmly"):
            fit_rig(replace(views, imu_readings=readings))


@pytest.mark.parametrize(
    ("waving", "said", "unsaid"),
    [
        (
            small(Hand(0.3, tilt=0.02, roll=0.02)),
            ["Tilt the rig", "Roll the rig"],
            ["Turn the rig", "blurred"],
        ),
        (small(Hand(0.3, turn=0.02, roll=0.02)), ["Turn the rig"], ["Tilt the rig", "Push"]),
        (small(Hand(0.35, reach=0, push=0.5)), ["picture's corners"], ["Tilt the rig", "closer"]),
        (small(Hand(0.3, 0, 0, 0, 0)), ["Tilt", "Turn", "Roll", "Push", "slant"], ["blurred"]),
        (small(Hand(0.3, pace=2), exposure_s=0.05), ["blurred"], ["Tilt the rig", "closer"]),
        (small(Hand(0.9)), ["closer"], ["Tilt the rig"]),
    ],
    ids=["turning alone", "tilting alone", "centred", "still", "blurred", "far"],
)
def test_the_missing_motion_is_named(waving, said, unsaid):
    with pytest.raises(UndeterminedError) as raised:
        fit_rig(views_of(replace(waving, duration_s=10)))
    assert [words for words in said + unsaid if words in str(raised.value)] == said
