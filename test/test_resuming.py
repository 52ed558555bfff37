"""A second battery or recording goes on with a scan."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from cairn_bringup import offline
from cairn_bringup.cli import main
from cairn_bringup.simulator.faults import RTK, Barometer, Route
from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.motion import Motion
from cairn_bringup.simulator.plan import EPOCH_NS, FlightPlan
from cairn_core.errors import InputError
from cairn_core.geometry import make_pose
from cairn_core.scan import Scan
from cairn_core.scan_folders import find_scan
from cairn_core.tum import read_poses, write_poses
from cairn_tracking.claim import claimed
from cairn_tracking.past import Past
from cairn_tracking.rejoining import choose_scan, note_launch
from common.cutting import cut
from common.scoring import fit

SMALL = {"image_size": (400, 300), "image_rate_hz": 8.0, "rest_s": 1.0, "speed_m_s": 1.5}
LOW = FlightPlan(1, 0, 13.0, 7.5, distance_m=7.0, route=Route(only=(0,)), **SMALL)
HIGH = replace(LOW, battery=1, route=Route(only=(1,)), time_offset_s=0.04, barometer=Barometer(0.3))
BAYS = [replace(plan, identical_bays=True, gnss=RTK, distance_m=4.0) for plan in (LOW, HIGH)]


def cairn(command, *arguments, code=0):
    arguments += ("--set", "depth.model=none") * (command == "map")
    assert main([command, *map(str, arguments)]) == code


def report_of(out):
    return json.loads((out / "report.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def error_m(path, plans, shifts_s):
    """Of both flights' trajectory, after one rigid fit."""
    stamps_ns, poses = read_poses(path)
    assert (np.diff(stamps_ns) > 0).all()
    true_m = np.full((len(poses), 3), np.nan)
    for plan, shift_s in zip(plans, shifts_s, strict=True):
        times_s = (stamps_ns - EPOCH_NS) * 1e-9 - shift_s
        own = np.abs(times_s) < 100
        assert own.sum() > 40
        true_m[own] = Motion(plan).pose(times_s[own])[:, :3, 3]
    return fit(poses[:, :3, 3], true_m)[1]


def fly_both(folder, plans):
    for name, plan in zip(("low", "high"), plans, strict=True):
        write_flight(folder / name, plan)
    return folder / "low/bag", folder / "high/bag"


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    return fly_both(tmp_path_factory.mktemp("batteries"), (LOW, HIGH))


@pytest.fixture(scope="module")
def first(bags, tmp_path_factory):
    cairn("map", bags[0], "--out", out := tmp_path_factory.mktemp("first"))
    return out


@pytest.fixture
def out(first, tmp_path):
    return shutil.copytree(first, tmp_path / "out")


def test_a_second_battery_on_the_same_clock_joins_the_map_in_its_frame(bags, first, out):
    (out / "segments/1").mkdir(parents=True)
    (out / "segments/1/surfels.ply").write_text("as it was before the join")
    cairn("map", bags[1], "--out", out, "--resume")
    assert not (out / "segments").exists()
    before, after = report_of(first), report_of(out)
    assert after["segments"] == 1 and after["ties"] > 0
    assert [flight["clock_shift_s"] for flight in after["flights"]] == [0, 1000]
    assert [flight["time_offset_s"] for flight in after["flights"]] == pytest.approx([0, 0.04], abs=0.003)
    assert after["frames"] == before["frames"] + after["flights"][1]["frames"]
    assert 1.05 < after["surfels"] / before["surfels"] < 1.8  # more wall, and none of it twice
    assert error_m(out / "trajectory.tum", (LOW, HIGH), (0, 1000)) < 0.04
    assert error_m(out / "landed/trajectory.tum", (LOW, HIGH), (0, 1000)) < 0.15
    old, new = (read_poses(folder / "trajectory.tum")[1][:, :3, 3] for folder in (first, out))
    assert np.abs(new[: len(old)] - old).max() < 0.25


def test_an_earlier_clock_keeps_its_stamps_and_a_scan_that_was_only_tracked_is_mapped_too(bags, tmp_path):
    cairn("track", bags[0], "--out", out := tmp_path / "out")
    cairn("map", cut(bags[1], tmp_path / "bag", 0, 99, -5000), "--out", out, "--resume")
    assert error_m(out / "trajectory.tum", (LOW, HIGH), (0, -5000)) < 0.04
    assert abs(report_of(out)["earth"]["latitude_deg"] - 48) < 1e-3
    with Scan(out) as scan:
        assert {submap.key.segment for submap in scan.submaps("landed")} == {0, 1}


def test_what_is_refused_or_held_already_or_comes_to_nothing_changes_no_byte(bags, out, tmp_path, capsys):
    before = contents(out)
    cairn("map", bags[0], "--out", out, "--resume")
    assert "holds this recording already" in capsys.readouterr().out
    cairn("map", cut(bags[1], tmp_path / "rest", 0, 1), "--out", out, "--resume", code=3)
    assert "is as it was" in capsys.readouterr().err
    cairn("map", bags[1], "--out", out, "--resume", "--poses", bags[1].parent / "truth.tum", code=2)
    assert "flown with an IMU, and this flight has an IMU and outside poses" in capsys.readouterr().err
    cairn("map", bags[1], "--out", tmp_path / "typo", "--resume", code=2)
    assert "no scan" in capsys.readouterr().err
    with claimed(out):
        for option in ("--resume", "--overwrite"):
            cairn("map", bags[1], "--out", out, option, code=2)
            assert "being flown" in capsys.readouterr().err
        cairn("finish", out, code=2)
        assert "Stop or pause it" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        cairn("map", bags[1], "--out", out, "--resume", "--overwrite")
    assert contents(out) == before


def test_the_nodes_of_a_second_battery_find_a_scan_that_was_mapped_from_a_recording(first):
    assert find_scan(first, Past.load(first).poses.scan) == first


def test_another_calibration_is_refused_and_another_time_offset_is_not(first):
    past = Past.load(first)
    rig, camera = past.rig, past.rig.camera
    past.check(replace(rig, time_offset_s=0.1), False)
    for other, word in (
        (replace(camera, pinhole=camera.pinhole.resized(800, 600)), "800 x 600"),
        (replace(camera, pinhole=replace(camera.pinhole, fx=camera.pinhole.fx + 1)), "fx"),
        (replace(camera, model="equidistant"), "distortion"),
    ):
        with pytest.raises(InputError, match=word):
            past.check(replace(rig, camera=other), False)
    with pytest.raises(InputError, match="50 mm"):
        past.check(
            replace(rig, body_from_camera=rig.body_from_camera @ make_pose(np.eye(3), [0.05, 0, 0])), False
        )


def test_an_interrupted_resume_goes_on_where_it_stopped(bags, first, out, monkeypatch):
    append, stop = Scan.append, report_of(first)["keyframes"] + 12

    def interrupted(scan, keyframes, poses, progress):
        if len(poses) > stop:
            raise KeyboardInterrupt
        append(scan, keyframes, poses, progress)

    with monkeypatch.context() as patch:
        patch.setattr(offline.Scan, "append", interrupted)
        cairn("track", bags[1], "--out", out, "--resume", code=130)
    assert (out / "surfels.ply").read_bytes() == (first / "surfels.ply").read_bytes()
    cairn("track", bags[1], "--out", out, "--resume")
    report = report_of(out)
    assert [flight["clock_shift_s"] for flight in report["flights"]] == [0, 1000, 1000]
    assert report["segments"] == 1 and error_m(out / "trajectory.tum", (LOW, HIGH), (0, 1000)) < 0.06


def test_identical_bays_stay_apart_and_say_so_unless_rtk_tells_them_apart(tmp_path):
    low, high = fly_both(tmp_path, BAYS)
    cairn("track", low, "--out", blind := tmp_path / "blind")
    guided = shutil.copytree(blind, tmp_path / "guided")
    cairn("track", cut(high, tmp_path / "bag", 0, 99, without=["/gnss/fix"]), "--out", blind, "--resume")
    assert report_of(blind)["segments"] == 2
    assert any("Flight 2" in said and "the wall repeats" in said for said in report_of(blind)["warnings"])
    cairn("track", high, "--out", guided, "--resume")
    assert error_m(guided / "trajectory.tum", BAYS, (0, 1000)) < 0.1


@pytest.fixture(scope="module")
def posed(bags, tmp_path_factory):
    out = tmp_path_factory.mktemp("posed")
    cairn("track", bags[0], "--out", out, "--poses", bags[0].parent / "truth.tum")
    return out


@pytest.mark.parametrize(("origin_m", "within_m"), [(0.0, 1e-3), (3.0, 0.1)])
def test_outside_poses_keep_a_frame_that_they_share_and_are_moved_if_they_do_not(
    bags, posed, tmp_path, origin_m, within_m
):
    stamps_ns, poses = read_poses(bags[1].parent / "truth.tum")
    poses[:, 0, 3] += origin_m
    write_poses(tmp_path / "poses.tum", stamps_ns + round(-HIGH.time_offset_s * 1e9), poses)
    shutil.copy(posed / "scan.db", tmp_path)
    cairn("track", bags[1], "--out", tmp_path, "--poses", tmp_path / "poses.tum", "--resume")
    assert error_m(tmp_path / "trajectory.tum", (LOW, HIGH), (0, 1000 - HIGH.time_offset_s)) < within_m


def test_a_node_takes_its_own_scan_or_the_newest_on_request(out):
    second = shutil.copytree(out, out.parent / "copy").rename(out / "scan-2")
    assert choose_scan(out, "mine", resume=True).folder == second
    assert choose_scan(out / "none", "mine", resume=True).past is None
    with pytest.raises(InputError, match="already holds a scan"):
        choose_scan(out, "mine", resume=False)
    for standing, folder, rejoins in (("paused", second, True), ("left", out / "scan-3", False)):
        with Scan(second) as scan:
            note_launch(scan, "mine", standing)
        chosen = choose_scan(out, "mine", resume=False)
        assert (chosen.folder, chosen.past is not None, chosen.paused) == (folder, rejoins, rejoins)
