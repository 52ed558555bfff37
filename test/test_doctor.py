"""`cairn doctor` on a good flight, spoilt in many ways. Faults that do not hide each other share a run."""

import json
import math
import re
import shutil
from dataclasses import replace

import cv2
import numba
import numpy as np
import pytest

import recording_makers as makers
import spoiling as s
from cairn_bringup.cli import main
from cairn_bringup.config import load_config
from cairn_bringup.doctor import machine
from cairn_bringup.doctor.inputs import open_input
from cairn_bringup.doctor.listing import listed, subjects
from cairn_bringup.doctor.sensors import check_sensors
from cairn_bringup.doctor.streams import Stream, check_lasted, check_stream
from cairn_bringup.recordings.bag import Topic
from cairn_bringup.simulator.plan import EPOCH_NS
from cairn_core.measurements import Frame
from cairn_depth.network import hub
from cairn_depth.network.files import prepared_path
from cairn_tracking.checkup.findings import NOTE, OK, PROBLEM, UNCHECKED
from spoiling import ACCEL, BAROMETER, GNSS, GYRO, IMAGE, IMU, INFO, MOUNT
from tiny_models import write_tiny_model

QUICK = ["--set", "depth.model=none", "--set", "render.backend=cpu"]
LATER = (6, math.inf)

# The spoilers, and all that is not fine then: level, subject, words of the finding, words of its remedy.
CASES = {
    "what Cairn copes with": (
        [
            *(s.turned(3, -3, 2), s.focal(1.08), s.shifted(IMAGE, 0.15), s.truncated(every=10)),
            *(s.no_fix(), s.pressure_unit(0.01), s.readings(GYRO, lambda v: v * np.nan, every=100)),
            *(s.readings(GYRO, lambda v: v * 1e300, every=777), s.restamped(IMU, lambda _: 0, (0, 0.05))),
            *(s.shifted(IMU, -0.012, every=51), s.silent(IMAGE, (9, 10))),
        ],
        [
            (NOTE, "Input", "in hPa", "converted"),
            (NOTE, "Camera", "a gap of 1.1 s", "DDS profile"),
            (NOTE, "IMU", "hold NaN", "driver"),
            (NOTE, "GNSS", "no fix", "open sky"),
            (NOTE, "Clocks", "repeat, go back", "sensor's clock"),
            (NOTE, "Clocks", "ms late against", "cairn calibrate"),
            (NOTE, "Picture", "cannot be decoded", "link"),
            (NOTE, "Lens", "px, not 518", "cairn calibrate"),
            (NOTE, "Mount", "5 degrees off", "cairn calibrate"),
        ],
    ),
    "units, and the inverse": (
        [s.scaled(ACCEL, 1 / 9.81), s.scaled(GYRO, 57.3), s.inverted(), s.pressure_unit(1e-5)],
        [
            (NOTE, "IMU", "in g", "m/s2"),
            (PROBLEM, "IMU", "degrees a second", "rad/s"),
            (NOTE, "Barometer", "no air pressure", "in Pa"),
            (PROBLEM, "Mount", "inverse fits", "swap T_cam_imu"),
        ],
    ),
    "a crop, other axes and a late clock": (
        [s.focal(0.4), *(s.scaled(field, [1, -1, -1]) for field in (GYRO, ACCEL)), s.shifted(IMAGE, -0.8)],
        [
            (PROBLEM, "Clocks", "ms early", "timeshift_cam_imu: 0."),
            (PROBLEM, "Lens", "px, not 192", "another camera, crop"),
            (PROBLEM, "Mount", "180 degrees off", "forward-right-down"),
        ],
    ),
    "a gyro's sign, and a shaken, clipped accelerometer": (
        [s.scaled(GYRO, [1, -1, 1]), s.shaken(ACCEL, 6.0), s.readings(ACCEL, lambda v: v.clip(-19.6, 19.6))],
        [
            (PROBLEM, "IMU", "clips at 19.6 m/s2", "range"),
            (PROBLEM, "Mount", "wrong sign", "driver"),
            (PROBLEM, "Vibration", "accelerometer's noise", "dampers"),
        ],
    ),
    "a gyro's range, millimetres and a late IMU": (
        [s.scaled(GYRO, 2), s.lever(50), s.delayed(IMU, 1), s.scaled(ACCEL, 1.06), s.shifted(GNSS, -1e6)],
        [
            (NOTE, "IMU", "gravity as 10.", "Calibrate it"),
            (PROBLEM, "IMU", "times the true turn", "range"),
            (NOTE, "Clocks", "12 days", "one clock"),
            (NOTE, "Clocks", "IMU samples arrive", "queue"),
            (PROBLEM, "Mount", "6.29 m from the IMU", "metres"),
        ],
    ),
    "no lens, another epoch and a slow IMU": (
        [s.intrinsics(lambda k: 0 * k), s.shifted(IMAGE, 100 - EPOCH_NS * 1e-9), s.thinned(IMU, 8)],
        [
            (PROBLEM, "IMU", "25 Hz", "200 Hz"),
            (NOTE, "Clocks", "57 years behind", "one clock"),
            (PROBLEM, "Calibration", "all zero", "alibrate"),
            (NOTE, "Vibration", "noise", "dampers"),
        ],
    ),
    "usb_cam's sample, a dead gyro and a frozen picture": (
        [s.usb_cam_sample(), s.scaled(GYRO, 0), s.frozen()],
        [
            (PROBLEM, "IMU", "gyro never changes", "both sensors"),
            (PROBLEM, "Picture", "frozen", "restart"),
            (PROBLEM, "Calibration", "usb_cam's example", "cairn calibrate"),
        ],
    ),
    "another size, blurred, and a step": (
        [
            s.pictures(lambda grey: cv2.GaussianBlur(grey[::2, ::2].copy(), (0, 0), 3)),
            s.shifted(IMU, 0.2, LATER),
        ],
        [
            (NOTE, "Clocks", "stepped ahead by 200 ms, 6 s in", "one clock"),
            (NOTE, "Picture", "blurred", "focus"),
            (PROBLEM, "Calibration", "320 x 240", "calibrated size"),
        ],
    ),
    "darkness, and an IMU that stops": (
        [s.thinned(IMAGE, 3), s.dimmed(0.02), s.silent(IMU, LATER)],
        [
            (NOTE, "Camera", "5.0 Hz", "15 Hz"),
            (PROBLEM, "IMU", "stopped", "cable"),
            (PROBLEM, "Picture", "too dark", "lens cap"),
        ],
    ),
    "a blank wall, with no transform and no IMU stamps": (
        [
            s.dimmed(0, 140),
            s.without(MOUNT),
            s.restamped(IMU, lambda _: 0),
            s.without(GNSS),
            s.silent(BAROMETER),
        ],
        [
            (NOTE, "Barometer", "holds no message", "maps without it"),
            (PROBLEM, "Clocks", "do not advance", "fill them in"),
            (PROBLEM, "Picture", "no texture", "textured wall"),
            (PROBLEM, "Calibration", "no transform", "tf_static"),
        ],
    ),
    "undecodable, with a silent IMU": (
        [s.truncated(), s.silent(IMU)],
        [
            (PROBLEM, "IMU", "holds no message", "Record it again"),
            (PROBLEM, "Picture", "cannot be decoded", "link"),
        ],
    ),
    "a silent camera, whose IMU is checked all the same": (
        [s.silent(IMAGE), s.without(INFO), s.scaled(ACCEL, 1 / 9.81), s.silent(IMU, (3, 8))],
        [
            (PROBLEM, "Camera", "holds no message", "not streaming"),
            (PROBLEM, "IMU", "a gap of 5.0 s, 3 s in", "cable"),
            (NOTE, "IMU", "in g", "m/s2"),
        ],
    ),
    "what only tracking meets": (
        [s.scaled(ACCEL, -1), s.silent(IMAGE, (7, math.inf)), s.silent(IMU, (7, math.inf))],
        [(PROBLEM, "Tracking", "fit the flight as -x, -y, -z", "driver")],
    ),
}


def examine(path, *assignments, advertised=None):
    config = load_config(assignments=assignments)
    opened = open_input(path, [], config.reading, advertised)
    return listed(check_sensors(opened, config.tracking, live=advertised is not None).findings)


def said(findings, subject):
    return " ".join(finding.text for finding in findings if finding.subject == subject)


@pytest.mark.parametrize("case", CASES)
def test_each_fault_is_named_with_its_remedy_and_nothing_else_is(case, flight, tmp_path, capsys, monkeypatch):
    spoilers, expected = CASES[case]
    monkeypatch.setattr("cairn_bringup.doctor.command.table", lambda found, _: findings.extend(found))
    findings, bag = [], s.spoil(flight / "bag", tmp_path / "bag", *spoilers)

    code = main(["doctor", str(bag), "--out", str(tmp_path / "scan"), *QUICK])

    flaws = [finding for finding in findings if finding.level in (NOTE, PROBLEM)]
    assert [flaw[:2] for flaw in flaws] == [row[:2] for row in expected], flaws
    for flaw, (_, _, found, remedy) in zip(flaws, expected, strict=True):
        assert found in flaw.text and remedy in flaw.text
    harmful = any(row[0] is PROBLEM for row in expected)
    assert (code, "Not fit to map" in capsys.readouterr().err) == (2 * harmful, harmful)
    assert ("Tracking" in subjects(findings, OK)) == (not harmful)


def test_a_good_flight_passes_every_check_in_a_short_list(flight, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert main(["doctor", str(flight / "bag"), "--out", str(tmp_path / "new/scan")]) == 0
    lines = capsys.readouterr().out.splitlines()
    levels = {line.split()[1]: line.split()[0] for line in lines[:-2] if not line.startswith(" ")}
    assert levels.pop("Model") == "note" and "`cairn model`" in " ".join(" ".join(lines).split())
    assert levels.pop("Vulkan") in ("ok", "note") and "Drawing with" in " ".join(lines)
    assert set(levels.values()) == {"ok"}
    assert {"Camera", "IMU", "Clocks", "Lens", "Mount", "Vibration", "Kernels", "Disk"} < set(levels)
    assert lines[-1] == "No problem found." and len(lines) < 28
    assert not list(tmp_path.iterdir())


def test_an_absent_calibration_file_is_named_before_listening(tmp_path, capsys):
    assert main(["doctor", "--calibration", str(tmp_path / "rig.yaml")]) == 2
    said = capsys.readouterr().err
    assert "rig.yaml" in said and "Listening" not in said


def test_a_rig_at_rest_is_unchecked_and_neither_passed_nor_failed(flight, tmp_path):
    resting = [s.silent(topic, (1.4, math.inf)) for topic in (IMAGE, IMU)]
    findings = examine(s.spoil(flight / "bag", tmp_path / "bag", s.inverted(), *resting), advertised=[])
    assert subjects(findings, UNCHECKED) == ["Clocks", "Lens", "Mount", "Vibration", "Tracking"]
    assert "turned too little" in said(findings, "Mount") and "motors" in said(findings, "Vibration")
    assert not subjects(findings, PROBLEM)


def test_a_live_rigs_absent_topics_get_their_likely_causes(flight, tmp_path):
    bag = s.spoil(flight / "bag", tmp_path / "bag", s.silent(IMAGE), s.silent(IMU))
    other = Topic("/mavros/imu/data_raw", "sensor_msgs/msg/Imu")
    findings = examine(bag, advertised=[other])
    assert "has a publisher but is silent" in said(findings, "Camera")
    assert "request the stream" in said(findings, "IMU")
    findings = examine(bag, "reading.imu=/imu0", advertised=[other])
    assert said(findings, "IMU") == "Nothing publishes /imu0. Try --set reading.imu=/mavros/imu/data_raw."
    assert "ROS_DOMAIN_ID" in said(examine(bag, "reading.image=/cam", advertised=[]), "Camera")


def test_a_live_camera_is_checked_with_no_imu_to_hold_it_against(flight, tmp_path):
    bag = s.spoil(flight / "bag", tmp_path / "bag", s.silent(IMAGE, (1, 3)), s.silent(IMAGE, (4, math.inf)))
    assert "a gap of 2." in said(examine(bag, "reading.imu=none", advertised=[]), "Camera")
    assert [[found.level for found in check_lasted(t, 10)] for t in (0, 2, 9)] == [[], [PROBLEM], []]


def test_a_folders_pictures_are_checked_though_its_imu_and_calibration_are_unreadable(tmp_path, capsys):
    folder = makers.write_euroc(tmp_path)
    (folder / "mav0/imu0/data.csv").write_text("1,2\n")
    (folder / "mav0/cam0/sensor.yaml").write_text("a: [")
    assert subjects(examine(folder), PROBLEM) == ["IMU", "Picture", "Calibration"]
    assert main(["doctor", str(tmp_path / "nothing")]) == 2
    assert "does not exist" in capsys.readouterr().err


def test_a_smear_is_measured_and_empty_depth_is_a_problem_without_an_imu(stream, tmp_path):
    wall = [each for each in stream if isinstance(each, Frame)][100].grey
    for index in range(8):
        panned = cv2.blur(np.roll(wall, 24 * index, axis=1), (14, 1))
        makers.write(tmp_path / f"rgb/{index}.jpg", makers.encoded(panned, ".jpg"))
    makers.write(tmp_path / "depth.png", makers.encoded(np.zeros(wall.shape, np.uint16)))
    makers.write(tmp_path / "rgb.txt", "".join(f"{1 + i / 20} rgb/{i}.jpg\n" for i in range(8)))
    makers.write(tmp_path / "depth.txt", "".join(f"{1 + i / 20} depth.png\n" for i in range(8)))
    lens = makers.OST.replace(": 64", ": 640").replace(": 48", ": 480")
    makers.write(tmp_path / "camera.yaml", lens.replace("60, 0, 30, 0, 61, 22", "600, 0, 300, 0, 610, 220"))
    findings = examine(tmp_path)
    assert subjects(findings, PROBLEM) == ["Depth"] and "out of the sun" in said(findings, "Depth")
    assert re.search("smears the pictures by 1[2-6] px.*Shorten the exposure", said(findings, "Picture"))


@pytest.mark.parametrize("frames", [1, 2, 4])
@pytest.mark.parametrize("samples", [1, 2, 8])
def test_the_briefest_recordings_get_findings_and_no_pass(tmp_path, frames, samples):
    topics = makers.rig_topics()
    del topics["/camera/image_raw"][frames:], topics["/imu/data_raw"][samples:]
    findings = examine(makers.write_bag(tmp_path / "bag", topics))
    assert subjects(findings, PROBLEM) and {"Lens", "Mount", "Tracking"} <= set(subjects(findings, UNCHECKED))


def test_jitter_dropped_frames_and_a_stray_stamp_are_no_step():
    rng = np.random.default_rng(0)
    true_s = np.delete(np.arange(0, 20, 1 / 15), [100, 200, 201])
    stamps_ns = ((true_s + rng.uniform(-0.002, 0.002, len(true_s))) * 1e9).astype(int)
    stamps_ns[50] += 10**12
    queue_s = np.where(np.arange(len(true_s)) < 100, 0.1, 0.1 - 1 / 15)  # the drop shortened it
    stream = Stream("Camera", "/image", stamps_ns, ((true_s + queue_s) * 1e9).astype(int))
    assert [finding.level for finding in check_stream(stream, True, 4.0)] == [OK, NOTE]
    back = replace(stream, stamps_ns=stamps_ns - 10**11 * (true_s > 12))
    level, _, text = next(check_stream(back, True, 4.0))
    assert level is PROBLEM and "steps back by 100.0 s" in text


@pytest.mark.parametrize("name", ["facade_brick/bag", "euroc_mh05", "herz_jesu", "icl_kt2"])
def test_the_reference_recordings_raise_no_alarm(shared, name):
    findings = examine(shared / "data" / name)
    assert not subjects(findings, PROBLEM)
    assert subjects(findings, NOTE) == ["IMU"] * (name == "herz_jesu")
    assert subjects(findings, UNCHECKED) == ["Lens"] * (name in ("herz_jesu", "icl_kt2"))


def test_the_disk_is_judged_in_minutes_of_flight(tmp_path):
    pixels = shutil.disk_usage(tmp_path).free / 1.3  # a camera that would fill it in a second
    assert machine.check_disk(tmp_path, pixels / 60, None).level is PROBLEM
    assert "minutes of flight" in machine.check_disk(tmp_path, pixels / 600, None).text
    assert machine.check_disk(tmp_path, pixels / 600, None).level is not OK
    assert machine.check_disk(tmp_path, pixels / 60, recorded_s=10.0).level is OK
    (tmp_path / "scan.db").touch()
    assert "holds a scan" in machine.check_disk(tmp_path, 0, 1.0).text
    level, _, text = machine.check_disk(tmp_path / "scan.db/below", 0, 1.0)
    assert level is PROBLEM and "--out" in text


def test_kernels_that_were_not_compiled_are_now(monkeypatch, capsys):
    fresh = numba.njit(lambda surface: surface)
    monkeypatch.setattr(machine, "warm_up", fresh)
    assert [machine.check_kernels().text for _ in range(2)] == ["Compiled just now.", "Compiled."]
    assert capsys.readouterr().err.count("Compiling") == 1


def test_a_model_is_looked_for_without_the_hub_and_must_run(tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "fetch", lambda *_: pytest.fail("it asked the hub"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    level, _, text = machine.check_model("owner/depth")
    assert level is NOTE and "`cairn model owner/depth`" in text
    prepared_path("owner/depth").parent.mkdir(parents=True)
    write_tiny_model(prepared_path("owner/depth"))
    assert machine.check_model("owner/depth").level is OK
    (tmp_path / "model.onnx").write_bytes(b"cut off")
    assert machine.check_model(str(tmp_path / "model.onnx")).level is PROBLEM


def test_dds_needs_its_profile_and_shared_memory(tmp_path, monkeypatch):
    monkeypatch.delenv("RMW_IMPLEMENTATION", raising=False)
    monkeypatch.delenv("FASTRTPS_DEFAULT_PROFILES_FILE", raising=False)
    level, _, text = machine.check_dds(tmp_path)
    assert level is NOTE
    monkeypatch.setenv(*text.partition("export ")[2].split("=", 1))
    assert machine.check_dds(tmp_path).level is OK
    assert "--shm-size" in machine.check_dds(tmp_path / "none").text


def test_faults_that_tracking_cannot_see_are_named_in_the_report(flight, tmp_path):
    spoilers = s.scaled(s.ACCEL, 1.05), s.no_fix(), s.shifted(s.IMU, 0.04, (6, math.inf))
    bag = s.spoil(flight / "bag", tmp_path / "bag", *spoilers)
    assert main(["track", str(bag), "--out", str(tmp_path / "run")]) == 0
    said = " ".join(json.loads((tmp_path / "run/report.json").read_text())["warnings"])
    assert "reads gravity as 10." in said and "has no fix" in said and "steps ahead by 40 ms" in said


def test_a_rig_that_cannot_start_is_refused_with_its_very_fault(flight, tmp_path, capsys):
    brief = [s.silent(topic, (7, math.inf)) for topic in (IMAGE, IMU)]
    bag = s.spoil(flight / "bag", tmp_path / "bag", s.inverted(), *brief)
    assert main(["track", str(bag), "--out", str(tmp_path / "run")]) == 2
    assert "The inverse fits" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
