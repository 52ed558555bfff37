"""The adjustment after landing, on scans with a segment that has nothing to adjust."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from cairn_bringup.cli import main
from cairn_core.scan import Scan
from cairn_tracking import whole_flight


@pytest.fixture(scope="module")
def tracked(flight, tmp_path_factory):
    out = tmp_path_factory.mktemp("tracked")
    assert main(["track", str(flight / "bag"), "--out", str(out)]) == 0
    return out


@pytest.mark.parametrize("last", [0, 12])
def test_a_segment_of_one_keyframe_stays_as_it_landed(tracked, tmp_path, monkeypatch, last):
    out = shutil.copytree(tracked, tmp_path / "scan")
    with closing(sqlite3.connect(out / "scan.db")) as db, db:
        for table in ("keyframes", "legs", "poses"):
            db.execute(f"DELETE FROM {table} WHERE keyframe > ?", (last,))
        for table in ("keyframes", "poses"):
            db.execute(f"UPDATE {table} SET segment = 1 WHERE keyframe = ?", (last,))
    monkeypatch.setattr(whole_flight, "bridge", lambda *_: [])  # as after a long loss
    with Scan(out) as scan:
        landed, final = scan.poses("landed"), whole_flight.adjust_flight(scan).poses
    assert final.segments.tolist() == [0] * last + [1]
    moved = (final.map_from_camera != landed.map_from_camera).any(axis=(1, 2))
    assert np.flatnonzero(~moved).tolist() == [last]
