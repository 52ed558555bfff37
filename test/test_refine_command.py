"""`cairn refine`, on the scan of a small simulated flight."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
from dataclasses import replace

import numpy as np
import pytest

from cairn_bringup import refining
from cairn_bringup.cli import main
from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.plan import SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.ply import write_surfels
from cairn_core.scan import Scan
from cairn_core.surfels import fit_to_show, gather
from test_commands import contents

PLAN = replace(SHORT, image_size=(160, 120), image_rate_hz=3.0, speed_m_s=1.6, start_s=4.0)


def cairn(*arguments):
    return main(list(map(str, arguments)))


def outputs(folder):
    return contents(folder, but=("report.json", "scan.db", "scan.db-wal", "scan.db-shm"))


def report_of(folder):
    return json.loads((folder / "report.json").read_text())


def map_of(folder, segment=0):
    with Scan(folder) as scan:
        return gather(list(scan.submaps("final")), scan.poses("final"), segment)


@pytest.fixture(scope="module")
def fused(tmp_path_factory):
    write_flight(folder := tmp_path_factory.mktemp("small"), PLAN)
    given = "--poses", folder / "truth.tum", "--set", "depth.model=none"
    assert cairn("map", folder / "bag", "--out", folder / "run", *given) == 0
    return folder / "run"


@pytest.fixture(scope="module")
def refined(fused):
    folder = shutil.copytree(fused, fused.with_name("refined"))
    assert cairn("refine", folder) == 0
    return folder


@pytest.fixture
def run(fused, tmp_path):
    return shutil.copytree(fused, tmp_path / "run")


def test_the_map_looks_better_lies_no_worse_and_every_file_agrees(fused, refined, tmp_path):
    before, after, report = outputs(fused), outputs(refined), report_of(refined)
    assert {name for name in after if after[name] != before.get(name)} == {"surfels.ply", "preview.png"}
    (verdict,) = report["refinement"]["segments"]
    assert verdict["refined"] and verdict["after"]["psnr_db"] > verdict["before"]["psnr_db"] + 1.5
    assert verdict["after"]["covered"] >= verdict["before"]["covered"]
    maps, surface = [map_of(fused), map_of(refined)], Simulation(PLAN).surface
    assert report["surfels"] == len(maps[1]) == len(maps[0]) + 2 * verdict["split"] - verdict["pruned"]
    write_surfels(tmp_path / "stored.ply", maps[1])
    assert (tmp_path / "stored.ply").read_bytes() == (refined / "surfels.ply").read_bytes()
    errors_m = [np.median(surface.distance_m(surfels["position_m"][::3].astype(float))) for surfels in maps]
    assert errors_m[1] < errors_m[0]
    with Scan(fused) as old, Scan(refined) as new:
        hidden = [sum((~fit_to_show(s.surfels)).sum() for s in scan.submaps("final")) for scan in (old, new)]
    assert hidden[0] == hidden[1] > 0


def test_refining_again_changes_nothing_and_finishing_again_undoes_it(fused, refined, tmp_path, capsys):
    run = shutil.copytree(refined, tmp_path / "run")
    assert cairn("refine", run) == 0
    assert outputs(run) == outputs(refined) and "PSNR" in capsys.readouterr().out
    assert cairn("finish", run) == 0
    assert outputs(run) == outputs(fused) and "refinement" not in report_of(run)
    assert "Run `cairn refine` again" in capsys.readouterr().out
    with Scan(run) as scan:
        assert not list(scan.submaps("fused"))


def test_photos_that_do_not_fit_in_memory_are_decoded_again(run, refined, monkeypatch):
    monkeypatch.setattr(refining, "_PHOTO_BYTES", 200_000)
    assert cairn("refine", run) == 0 and outputs(run) == outputs(refined)


def test_an_unfinished_scan_is_finished_first(run, refined):
    with Scan(run) as scan:
        scan.set_note("final", None)
    for name in ("surfels.ply", "report.json", "trajectory.tum"):
        (run / name).unlink()
    assert cairn("refine", run) == 0 and outputs(run) == outputs(refined)


def test_a_fit_that_the_photos_left_out_do_not_bear_out_is_dropped(run, fused, monkeypatch, capsys):
    real = refining.Fit
    backwards = lambda album: replace(album, photo=lambda index: album.photo(index)[::-1].copy())  # noqa: E731
    monkeypatch.setattr(
        refining, "Fit", lambda surfels, album, used: real(surfels, backwards(album), used[:4])
    )
    assert cairn("refine", run) == 0 and "stays as it was fused" in capsys.readouterr().out
    assert outputs(run) == outputs(fused) and not report_of(run)["refinement"]["segments"][0]["refined"]


def test_each_segment_is_refined_apart_and_never_on_the_photos_that_judge_it(run, monkeypatch):
    with Scan(run) as scan:
        poses, submaps = scan.poses("final"), list(scan.submaps("final"))
        segments = (np.arange(len(poses)) >= submaps[-2].key.keyframe).astype(np.int32)
        segments[-1] = 2
        scan.set_final(replace(poses, segments=segments), submaps, scan.note("final"))
    real, used = refining.Fit, []
    monkeypatch.setattr(refining, "Fit", lambda *given: used.append(given[2]) or real(*given))
    assert cairn("refine", run) == 0
    verdicts = report_of(run)["refinement"]["segments"]
    assert [verdict["refined"] for verdict in verdicts] == [True, True, False]
    for verdict, keyframes in zip(verdicts, used, strict=False):
        assert sorted(keyframes + verdict["held_out"]) == list(np.flatnonzero(segments == verdict["segment"]))
    assert len(list(run.glob("segments/*/surfels.ply"))) == 2


def test_a_scan_that_changes_meanwhile_is_left_alone(run, fused, monkeypatch, capsys):
    def fly_on(*_):
        with Scan(run) as scan:
            scan.set_note("final", None)
        return []

    monkeypatch.setattr(refining, "judge", fly_on)
    monkeypatch.setattr(refining.Fit, "run", lambda _: iter(()))
    assert cairn("refine", run) == 2 and "changed meanwhile" in capsys.readouterr().err
    assert outputs(run) == outputs(fused) and len(map_of(run)) == len(map_of(fused))


# This small scan could be refined before the signal came.
ENDLESS = """
import itertools, signal, sys
from cairn_bringup import cli, refining
run = refining.Fit.run
refining.Fit.run = lambda fit: itertools.chain(run(fit), iter(signal.pause, "never"))
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(cli.main())
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_it_shows_progress_and_may_be_stopped(run, fused, number):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    with subprocess.Popen([sys.executable, "-c", ENDLESS, "refine", run], stderr=theirs) as process:
        os.close(theirs)
        said = b""
        while b"Refining" not in said:
            said += os.read(ours, 4096)
        process.send_signal(number)
        while number == signal.SIGINT and b"The scan is unharmed" not in said:
            said += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    assert outputs(run) == outputs(fused) and report_of(run) == report_of(fused)
    assert map_of(run).tobytes() == map_of(fused).tobytes()


def test_a_folder_without_a_scan_is_refused_in_one_line(tmp_path, capsys):
    assert cairn("refine", tmp_path / "nowhere") == 2 and not (tmp_path / "nowhere").exists()
    (tmp_path / "scan.db").write_text("no scan")
    assert cairn("refine", tmp_path) == 2
    missing, broken = capsys.readouterr().err.splitlines()
    assert "Name the folder" in missing and "scan.db" in broken
