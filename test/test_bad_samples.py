"""A good recording with its clocks or its samples spoilt, held against the truth."""

import json
import math

import cv2
import numpy as np
import pytest
from rosbags import rosbag2

import spoiling as s
from cairn_bringup.cli import main
from cairn_bringup.recordings.bag import Bag, Topic
from cairn_bringup.replay.playing import timed, unheld
from cairn_bringup.simulator.plan import EPOCH_NS
from cairn_core.geometry import transform_points
from cairn_core.scan import Scan
from cairn_core.surfels import gather
from cairn_core.tum import read_poses
from common.scoring import fit_to_flight
from recording_makers import TYPES
from spoiling import ACCEL, BAROMETER, GNSS, GYRO, IMAGE, IMU
from tracking_runs import TRUTH

LATER, FRAMES = (6.01, math.inf), 175
BOOT_S = 100 - EPOCH_NS * 1e-9


def setting(topic, field, value, every=1):
    return s.edited(topic, lambda message: setattr(message, field, value), every=every)


def at_null_island(fix):
    fix.latitude = fix.longitude = 0.0


# The spoilers, the least number of frames with a pose, and words of every warning.
COPED = {
    "three epochs, and the IMU's clock steps by an hour": (
        [s.shifted(IMAGE, BOOT_S), s.shifted(GNSS, -1e6), s.shifted(IMU, 3600, LATER)],
        FRAMES,
        [
            "camera's clock is 57 years behind",
            "receiver's clock is 12 days",
            "IMU stepped ahead by 60 minutes",
        ],
    ),
    "small steps, and pressure in kPa": (
        [s.shifted(IMAGE, -0.2, (4, math.inf)), s.shifted(IMU, 2, (8, math.inf)), s.pressure_unit(1e-3)],
        FRAMES,
        ["in kPa", "camera stepped back by 200 ms, 4 s in", "IMU stepped ahead by 2.0 s, 8 s in"],
    ),
    "repeated, backward, stray and zero stamps": (
        [
            *(s.shifted(IMAGE, -1 / 15, (1, 99), every=20), s.shifted(IMAGE, 1e4, (5.1, 5.16))),
            *(s.restamped(IMAGE, lambda _: 0, (7.1, 7.16)), s.restamped(IMU, lambda _: 0, (3, 3.02))),
            *(s.shifted(IMU, -0.012, (1, 99), every=500), s.shifted(IMU, -1e4, (8, 8.004))),
        ],
        FRAMES - 10,
        ["9 IMU samples were left out: their stamps", "10 frames were left out: their stamps"],
    ),
    "a camera and a barometer with no stamps": (
        [s.restamped(IMAGE, lambda _: 0), s.restamped(BAROMETER, lambda _: 0)],
        FRAMES - 1,
        ["stamped by their arrival", "stamps jitter by", "barometer's clock", "1 frames were left out"],
    ),
    "a clock 0.4 s late": ([s.shifted(IMAGE, 0.4)], FRAMES, ["time offset is -400 ms"]),
    "a clock 3 s early, and no fix at first": (
        [s.shifted(IMAGE, -3), s.edited(GNSS, lambda fix: setattr(fix.status, "status", -1), (0, 6))],
        FRAMES - 1,
        ["3.0 s early"],
    ),
    "a late clock that drifts": (
        [s.restamped(IMAGE, lambda at_ns: at_ns + 150_000_000 + (at_ns - EPOCH_NS) // 2000)],
        FRAMES - 3,
        ["time offset is -15"],
    ),
    "NaN and infinity everywhere, 0/0, no covariance and undecodable images": (
        [
            *(
                s.readings(GYRO, lambda v: v * np.nan, every=99),
                s.readings(ACCEL, lambda v: v + np.inf, every=150),
            ),
            *(
                setting(BAROMETER, "fluid_pressure", np.nan, 3),
                setting(BAROMETER, "fluid_pressure", np.inf, 4),
            ),
            *(setting(GNSS, "latitude", np.nan, 7), setting(GNSS, "longitude", np.inf, 8)),
            *(setting(GNSS, "altitude", np.nan, 5), setting(GNSS, "altitude", -np.inf, 6)),
            setting(GNSS, "position_covariance", np.zeros(9)),
            *(setting(GNSS, "position_covariance", np.full(9, v), n) for v, n in ((np.nan, 3), (np.inf, 4))),
            *(s.edited(GNSS, at_null_island, (0, 7)), s.truncated(every=10)),
        ],
        FRAMES - 18,
        ["Unusable images were skipped", "hold NaN"],
    ),
    "an IMU that starts late, and gaps": (
        [s.silent(IMU, (0, 3)), s.silent(IMU, (7, 8)), s.silent(IMAGE, (9, 10))],
        FRAMES - 60,
        ["45 frames were left out: the IMU had not begun", "longest gap was 1.0 s"],
    ),
    "a camera whose first seconds cannot be decoded": (
        [s.truncated((0, 2.5))],
        FRAMES - 37,
        ["There were 37 in all"],
    ),
    "an IMU that stops": ([s.silent(IMU, LATER)], 90, ["85 frames were left out: the IMU had stopped"]),
    "an image size that changes": (
        [s.pictures(lambda grey: cv2.resize(grey, (320, 240)), LATER)],
        90,
        ["is 320 x 240 pixels", "the end of the flight is not mapped"],
    ),
}

REFUSED = {
    "an IMU with no stamps": ([s.restamped(IMU, lambda _: 0)], "do not advance"),
    "nothing but NaN": ([s.scaled(GYRO, np.nan)], "hold NaN"),
    "a silent IMU": ([s.silent(IMU)], "no IMU"),
    "no image can be decoded": ([s.truncated()], "no whole JPEG"),
}


def flown(command, bag, out, flight):
    """The report, the trajectory's length and error, and truth_from_map."""
    assert main([command, str(bag), "--out", str(out), "--set", "depth.model=none"]) == 0
    report, (stamps_ns, poses) = (
        json.loads((out / "report.json").read_text()),
        read_poses(out / "trajectory.tum"),
    )
    assert report["segments"] == len(report["flights"]) == 1 and report["duration_s"] < 12
    return report, len(stamps_ns), *fit_to_flight(flight, stamps_ns, poses)[::-1]


def assert_says(report, phrases):
    said = report["warnings"]
    assert len(said) == len(phrases) and all(any(words in each for each in said) for words in phrases), said


@pytest.mark.parametrize("case", COPED)
def test_the_flight_is_tracked_truly_and_the_fault_is_named(case, flight, tmp_path):
    spoilers, least_posed, phrases = COPED[case]
    bag = s.spoil(flight / "bag", tmp_path / "bag", *spoilers)
    report, posed, error_m, _ = flown("track", bag, tmp_path / "run", flight)
    assert posed >= least_posed and error_m < 0.015
    assert report["earth"]["latitude_deg"] == pytest.approx(48, abs=1e-3)
    assert_says(report, phrases)
    if "epochs" in case:
        assert report["time_offset_s"] == pytest.approx(-BOOT_S, abs=0.002)


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_mapped_is_refused_with_its_cause(case, flight, tmp_path, capsys):
    spoilers, words = REFUSED[case]
    bag = s.spoil(flight / "bag", tmp_path / "bag", *spoilers)
    assert main(["track", str(bag), "--out", str(tmp_path / "run")]) == 2
    assert words in capsys.readouterr().err and not (tmp_path / "run").exists()


def set_in_flight(flight, folder, by_s):
    """As when chrony finds the time: every stamp steps, and so does the time of recording."""
    spoilers = (s.shifted(topic, by_s, LATER) for topic in (IMAGE, IMU, GNSS, BAROMETER))
    with (
        Bag(s.spoil(flight / "bag", folder / "stamped", *spoilers)) as bag,
        rosbag2.Writer(folder / "bag", version=8, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer,
    ):
        lines = {topic: writer.add_connection(*topic, typestore=TYPES) for topic in bag.counts}
        for topic, logged_ns, cdr in bag.messages(bag.counts):
            later = logged_ns - EPOCH_NS >= LATER[0] * 1e9
            writer.write(lines[topic], logged_ns + round(by_s * 1e9) * later, bytes(cdr))
    return folder / "bag"


@pytest.mark.parametrize(
    ("command", "by_s"), [("map", -3600), ("track", 3600), ("track", -2), ("track", 0.2)]
)
def test_a_computers_clock_that_is_set_in_flight_leaves_one_whole_map(command, by_s, flight, tmp_path):
    out = tmp_path / "run"
    report, posed, error_m, truth_from_map = flown(
        command, set_in_flight(flight, tmp_path, by_s), out, flight
    )
    assert posed == FRAMES and error_m < 0.01
    assert_says(report, [f"the camera and the IMU stepped {'ahead' if by_s > 0 else 'back'}"])
    if command == "map":
        with Scan(out) as scan:
            surfels = gather(list(scan.submaps("final")), scan.poses("final"), 0)
        misses_m = TRUTH.surface.distance_m(transform_points(truth_from_map, surfels["position_m"][::20]))
        assert len(surfels) > 50_000 and np.median(misses_m) < 0.05


def test_a_replay_waits_neither_through_what_the_scan_holds_nor_through_a_step_of_the_logs_clock():
    image, imu, info = (
        Topic(f"/{kind}", f"sensor_msgs/msg/{kind}") for kind in ("Image", "Imu", "CameraInfo")
    )
    times_ns = [frame * 10**8 + 3600 * 10**9 * ((frame >= 220) - 2 * (frame >= 240)) for frame in range(300)]
    records = [(topic, time_ns, b"") for time_ns in times_ns for topic in (info, imu, image)]
    played = list(timed(unheld(records, image, [frame < 200 for frame in range(300)])))
    times_of = {
        topic: [record[1] for _, record in played if record[0] is topic] for topic in (image, imu, info)
    }
    assert times_of[image] == times_ns[200:] and times_of[imu] == times_ns[171:] and times_of[info][0] == 0
    assert played[-1][0] == pytest.approx(12.6)
    assert list(unheld(records, image, [])) == records
