"""The `cairn` command, run as users run it."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import open3d
import pytest

from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.plan import SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.geometry import transform_points
from cairn_core.scan import Scan
from cairn_core.tum import read_poses
from common.scoring import fit_to_flight

CAIRN = Path(sys.executable).with_name("cairn")
FILES = {
    "scan.db",
    "trajectory.tum",
    "trajectory_live.tum",
    "surfels.ply",
    "landed/trajectory.tum",
    "landed/surfels.ply",
    "preview.png",
    "report.json",
}


def cairn(*arguments, code=0):
    done = subprocess.run([CAIRN, *map(str, arguments)], capture_output=True, text=True, timeout=600)
    assert done.returncode == code, done.stderr
    if code:
        assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr if code else done.stdout


def contents(folder, but=("report.json",)):
    paths = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {name: hash(path.read_bytes()) for name, path in paths.items() if name not in but}


@pytest.fixture(scope="module")
def mapped(flight, tmp_path_factory):
    out, before = tmp_path_factory.mktemp("mapped") / "a run", os.times()
    said = cairn("map", flight / "bag", "--out", out)
    return out, said, sum(os.times()[2:4]) - sum(before[2:4])


@pytest.fixture
def run(mapped, tmp_path):
    return shutil.copytree(mapped[0], tmp_path / "run")


def test_map_writes_the_run_folder_and_says_where(mapped):
    out, said, _ = mapped
    assert set(contents(out, but=())) == FILES
    assert str(out / "preview.png") in said and "surfels" in said


def test_the_report_counts_what_was_written_and_its_cpu_time_adds_up(mapped):
    out, said, cpu_s = mapped
    report = json.loads((out / "report.json").read_text())
    assert report["surfels"] == len(open3d.io.read_point_cloud(str(out / "surfels.ply")).points)
    assert report["samples"] > report["surfels"]
    assert report["frames"] - len(read_poses(out / "trajectory.tum")[0]) in (0, 1)
    assert (report["frames_dropped"], report["loops"], report["segments"]) == (0, 0, 1)
    (warning,) = report["warnings"]  # no test has the network's weights
    assert said.count("measured depth alone") == 1 and "cairn model" in warning
    assert report["duration_s"] == pytest.approx(Simulation(SHORT).motion.duration_s, abs=0.3)
    assert sum(report["cpu_s"].values()) == pytest.approx(cpu_s, rel=0.1)


@pytest.mark.parametrize("edition", ["", "landed"])
def test_the_map_lies_on_the_true_building_in_the_frame_of_its_trajectory(mapped, flight, edition):
    folder = mapped[0] / edition
    _, error_m = fit_to_flight(flight, *read_poses(folder / "trajectory.tum"))
    assert error_m < 0.04
    # One straight row leaves a fit of positions free to roll, so place the map by a pose.
    (stamps_ns, poses), (true_ns, true) = (
        read_poses(folder / "trajectory.tum"),
        read_poses(flight / "truth.tum"),
    )
    middle = len(poses) // 2
    truth_from_map = true[np.abs(true_ns - stamps_ns[middle]).argmin()] @ np.linalg.inv(poses[middle])
    points_m = transform_points(
        truth_from_map, np.asarray(open3d.io.read_point_cloud(str(folder / "surfels.ply")).points)
    )
    wall_m = points_m[(points_m[:, 2] > 0.5) & (np.abs(points_m[:, 1]) < 2)]
    assert len(wall_m) > 30_000
    assert np.median(Simulation(SHORT).surface.distance_m(wall_m[::20])) < 0.04


def test_the_live_trajectory_starts_once_scale_is_known(mapped, flight):
    live_ns, live = read_poses(mapped[0] / "trajectory_live.tum")
    final_ns, _ = read_poses(mapped[0] / "trajectory.tum")
    assert live_ns[0] > final_ns[0] + SHORT.rest_s * 1e9
    assert fit_to_flight(flight, live_ns, live)[1] < 0.06


def test_a_scan_is_replaced_only_when_asked_and_a_rerun_gives_identical_files(run, flight):
    (run / "notes.txt").write_text("mine")
    before = contents(run)
    assert "--overwrite" in cairn("map", flight / "bag", "--out", run, code=2)
    cairn("map", run / "missing", "--out", run, "--overwrite", code=2)
    assert contents(run) == before
    (run / "surfels.ply").write_text("spoilt")
    cairn("map", flight / "bag", "--out", run, "--overwrite")
    assert contents(run) == before


def test_the_run_that_compiles_the_kernels_gives_the_same_files_as_the_next(flight, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    cairn("map", flight / "bag", "--out", tmp_path / "first")
    compiled = contents(tmp_path / "kernels")
    cairn("map", flight / "bag", "--out", tmp_path / "second")
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    assert compiled and contents(tmp_path / "kernels") == compiled


def test_finish_needs_the_scan_alone(run, tmp_path):
    (tmp_path / "bare").mkdir()
    shutil.copy(run / "scan.db", tmp_path / "bare")
    cairn("finish", tmp_path / "bare")
    but = ("report.json", "scan.db")
    assert contents(tmp_path / "bare", but) == contents(run, but)


def test_track_maps_nothing_until_a_command_needs_the_map(mapped, flight, tmp_path):
    cairn("track", flight / "bag", "--out", tmp_path)
    assert not (tmp_path / "surfels.ply").exists()
    assert (tmp_path / "trajectory.tum").read_bytes() == (mapped[0] / "trajectory.tum").read_bytes()
    cairn("render", tmp_path, "--out", tmp_path / "front.png")
    assert (tmp_path / "front.png").read_bytes() == (tmp_path / "preview.png").read_bytes()
    late, flown = (json.loads((run / "report.json").read_text())["surfels"] for run in (tmp_path, mapped[0]))
    assert late == pytest.approx(flown, rel=0.05)


def test_a_killed_flight_can_be_finished(flight, tmp_path):
    def keyframes():
        try:
            with closing(sqlite3.connect(f"file:{tmp_path}/scan.db?mode=ro", uri=True)) as db:
                return db.execute("SELECT count(*) FROM keyframes").fetchone()[0]
        except sqlite3.OperationalError:
            return 0

    with subprocess.Popen([CAIRN, "map", flight / "bag", "--out", tmp_path]) as flying:
        while flying.poll() is None and keyframes() < 16:
            time.sleep(0.01)
        flying.kill()
    assert flying.returncode == -signal.SIGKILL
    cairn("finish", tmp_path)
    assert json.loads((tmp_path / "report.json").read_text())["surfels"] > 10_000


def test_a_keyframes_view_of_the_map_looks_like_its_photo(run):
    cairn("render", run, "--out", run / "view.png", "--keyframe", 15, "--size", "320x240", "--backend", "cpu")
    with Scan(run) as scan:
        keyframe = scan.keyframe(15)
    photo = cv2.imdecode(np.frombuffer(keyframe.photo, np.uint8), cv2.IMREAD_COLOR)
    expected = cv2.resize(
        cv2.remap(photo, *keyframe.camera.sources(keyframe.camera.pinhole), cv2.INTER_LINEAR),
        (320, 240),
        interpolation=cv2.INTER_AREA,
    )
    assert np.median(np.abs(cv2.imread(str(run / "view.png")).astype(int) - expected)) < 12


@pytest.mark.parametrize("place", [(), ("--keyframe", 15, "--over-photo", "--show", "normals")])
def test_vulkan_and_the_cpu_draw_the_same_picture(run, place):
    for backend in ("cpu", "vulkan"):
        said = cairn(
            "render", run, "--out", run / f"{backend}.png", "--size", "640x480", "--backend", backend, *place
        )
    assert "drawn with Vulkan on" in said and len(said.splitlines()) == 1
    one, other = (cv2.imread(str(run / name)) for name in ("cpu.png", "vulkan.png"))
    assert one.std() > 20 and (cv2.absdiff(one, other) <= 8).all(axis=2).mean() > 0.995


def test_without_a_driver_vulkan_is_refused_with_the_remedy(run, monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", str(run / "none.json"))
    assert "--backend cpu" in cairn("render", run, "--out", run / "a.png", "--backend", "vulkan", code=2)


def test_an_eye_in_a_keyframes_place_sees_what_it_does(run):
    with Scan(run) as scan:
        cameras = scan.poses("final").map_from_camera
    camera = cameras[level := np.abs(cameras[:, 2, 0]).argmin()]  # an eye is never rolled
    places = [
        ("--keyframe", level),
        ("--eye", *camera[:3, 3].round(4), "--at", *(camera @ [0, 0, 9, 1])[:3].round(4)),
    ]
    for number, place in enumerate(places):
        cairn("render", run, "--out", run / f"{number}.png", "--size", "320x240", *place)
    one, other = (cv2.blur(cv2.imread(str(run / f"{n}.png")), (25, 25)).ravel() for n in range(2))
    assert np.corrcoef(one, other)[0, 1] > 0.85


def test_outside_poses_are_written_back_unchanged(flight, tmp_path):
    cairn("track", flight / "bag", "--out", tmp_path, "--poses", flight / "truth.tum")
    truth_from_map, error_m = fit_to_flight(flight, *read_poses(tmp_path / "trajectory.tum"))
    assert error_m < 1e-3  # a pose within half a millisecond of a frame is taken as it is
    assert truth_from_map == pytest.approx(np.eye(4), abs=1e-3)


@pytest.mark.parametrize("poses", [False, True])
def test_a_recording_that_never_moves_exits_3_and_leaves_no_scan(tmp_path, poses):
    write_flight(tmp_path, replace(SHORT, rows=0, rest_s=3.0, image_size=(320, 240)))
    more = ["--poses", tmp_path / "truth.tum"] if poses else []
    assert "has not moved" in cairn("map", tmp_path / "bag", "--out", tmp_path / "out", *more, code=3)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("map {run}/nothing --out {run}/new", "nothing"),
        ("map {bag} --out {run}/report.json/new", "--out"),
        ("map {bag} --out {run}/new --set corners=9", "stage.name=value"),
        ("map {bag} --out {run}/new --set tracking.corner=90", "corners"),
        ("map {bag} --out {run}/new --set tracking.corners=many", "from 40 to 1000"),
        ("map {bag} --out {run}/new --set tracker.corners=90", "tracking"),
        ("map {bag} --out {run}/new --config {run}/trajectory.tum", "settings file"),
        ("finish {run}/landed", "no scan.db"),
        ("render {run} --out {run}/a.png --keyframe 999", "from 0 to"),
        ("render {run} --out {run}/a.jpg", ".png"),
        ("render {run} --out {run}/a.png --over-photo", "--keyframe"),
        ("render {run} --out {run}/a.png --at 0 0 0", "--eye"),
        ("render {run} --out {run}/a.png --eye 1 -2 3 --at 1 -2 3", "same point"),
    ],
)
def test_unusable_input_exits_2_with_its_remedy(mapped, flight, arguments, words):
    out = mapped[0]
    assert words in cairn(*(word.format(run=out, bag=flight / "bag") for word in arguments.split()), code=2)
    assert set(contents(out, but=())) == FILES


def test_a_foreign_or_newer_scan_is_refused_untouched(run):
    with closing(sqlite3.connect(run / "scan.db")) as db:
        db.execute("PRAGMA user_version = 99")
    before = contents(run)
    assert "Update Cairn" in cairn("finish", run, code=2)
    assert contents(run) == before
    (run / "scan.db").write_text("not a database, whatever its name")
    assert "scan.db" in cairn("finish", run, code=2)


def test_a_damaged_scan_gets_one_message(run):
    with (run / "scan.db").open("r+b") as file:
        file.seek(20 * 4096)
        file.write(bytes(2000 * 4096))
    assert "scan.db is damaged" in cairn("finish", run, code=2)


def test_help_loads_nothing_heavy():
    code = "import sys, cairn_bringup.cli; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_demo_maps_its_own_flight(tmp_path):
    assert "preview.png" in cairn("demo", "--out", tmp_path)
    assert fit_to_flight(tmp_path / "simulated", *read_poses(tmp_path / "trajectory.tum"))[1] < 0.03
    assert json.loads((tmp_path / "report.json").read_text())["surfels"] > 100_000


def test_a_reader_that_leaves_early_gets_no_traceback_and_the_files_are_whole(run, tmp_path):
    shutil.copy(run / "scan.db", tmp_path)
    with subprocess.Popen(
        [CAIRN, "finish", tmp_path], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as done:
        done.stdout.close()
        assert (done.stderr.read(), done.wait()) == (b"", 141)
    assert (tmp_path / "surfels.ply").read_bytes() == (run / "surfels.ply").read_bytes()


def test_a_bag_that_was_cut_before_take_off_says_so(flight, tmp_path):
    (whole,) = (flight / "bag").glob("*.mcap")
    (cut := tmp_path / whole.name).write_bytes(whole.read_bytes()[: whole.stat().st_size // 10])
    said = cairn("track", cut, "--out", tmp_path / "run", code=3)
    assert "has not moved" in said and said.count("was cut off") == 1
