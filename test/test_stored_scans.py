"""Scans that a release stored. If one of these fails, the format has changed: migrate, and keep the files."""

import json
import sqlite3
from contextlib import closing
from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest

from cairn_bringup.config import STAGES
from cairn_bringup.simulator.flight import write_flight
from cairn_core.measurements import GNSS, IMU, PRESSURE
from cairn_core.records import FRAME_POSE, OBSERVATION, SURFEL
from cairn_core.scan import Scan
from cairn_core.surfels import gather
from stored_scans import FEW, PLAN, STORED, cairn, copy_of, flat, read_all

SCANS = "finished", "unfinished"


@pytest.mark.parametrize("name", SCANS)
def test_all_of_a_stored_scan_reads_as_it_did(name, tmp_path):
    expected = json.loads((STORED / f"{name}.json").read_text())
    found = read_all(copy_of(name, tmp_path))
    assert found.keys() == expected.keys()
    for part, values in expected.items():
        loose = part in ("photos", "predictions")  # decoders and resizing differ a little
        assert flat(found[part]) == pytest.approx(values, rel=1e-2 if loose else 1e-5, abs=1e-9), part


@pytest.mark.parametrize("name", SCANS)
def test_every_note_is_read_and_what_finishing_uses_of_the_settings_is_still_understood(name, tmp_path):
    with closing(sqlite3.connect(copy_of(name, tmp_path) / "scan.db")) as db:
        notes = {note: json.loads(text) for note, text in db.execute("SELECT * FROM notes")}
    with Scan(tmp_path) as scan:
        assert {note: scan.note(note) for note in notes} == notes
        for stage in ("depth", "fusion"):
            assert asdict(scan.settings(STAGES[stage], stage)).items() >= notes[f"settings.{stage}"].items()
        scan.set_note("settings.depth", {"max_pixels": 12_345, "of_another_release": [1]})
        assert scan.settings(STAGES["depth"], "depth") == STAGES["depth"](max_pixels=12_345)


def test_the_blobs_are_laid_out_as_the_manual_says():
    def letters(field):
        count, letter = np.prod(field.shape, dtype=int), field.base.char.replace("l", "q")
        return f"{count}{letter}" if count > 1 else letter

    manual = (STORED.parents[2] / "docs/formats.md").read_text()
    for kind in (OBSERVATION, FRAME_POSE, IMU, GNSS, PRESSURE, SURFEL):
        assert f"`{', '.join(f'{name} {letters(kind[name])}' for name in kind.names)}`" in manual


@pytest.mark.parametrize("name", SCANS)
def test_a_stored_scan_is_rendered_exported_and_finished(name, tmp_path):
    folder = copy_of(name, tmp_path / "scan")
    cairn("render", folder, "--out", tmp_path / "front.png", "--size", "160x120")
    assert cv2.imread(str(tmp_path / "front.png")).std() > 15
    cairn("export", folder, "--out", tmp_path / "show")
    manifest = json.loads((tmp_path / "show/export.json").read_text())
    assert manifest["walls"][0]["width_m"] == pytest.approx(PLAN.wall_width_m, abs=1)
    if name == "finished":
        assert manifest["scale"]["factor"] == pytest.approx(1.01, abs=1e-3)
        assert manifest["scan"]["refined"] and manifest["earth"]
        with Scan(folder) as scan:
            before, surfels = scan.poses("final"), len(gather(scan.fused_submaps(), scan.poses("final"), 0))
        cairn("finish", folder)
        with Scan(folder) as scan:
            assert scan.poses("final").map_from_camera == pytest.approx(before.map_from_camera, abs=0.05)
            assert scan.note("final")["surfels"] == pytest.approx(surfels, rel=0.3)
    assert len(json.loads((folder / "report.json").read_text())["flights"]) == 1 + (name == "unfinished")


def test_a_stored_scan_is_resumed_and_keeps_its_tapes(tmp_path):
    folder = copy_of("finished", tmp_path / "scan")
    write_flight(tmp_path, replace(PLAN, battery=1))
    cairn("map", tmp_path / "bag", "--out", folder, "--resume", *FEW, "--set=depth.model=none")
    report = json.loads((folder / "report.json").read_text())
    assert [flight["frames"] for flight in report["flights"]] == [60, 60]
    with Scan(folder) as scan:
        assert len(scan.note("tapes")) == 2 and report["surfels"] > 1000
