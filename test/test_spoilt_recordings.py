"""What `cairn track` makes of a wrong first stamp."""

import json

import pytest

import spoiling as s
from cairn_bringup.cli import main
from cairn_core.tum import read_poses

SECONDS = 7


def track(flight, folder, *spoilers):
    brief = [s.silent(topic, (SECONDS, 99)) for topic in (s.IMAGE, s.IMU)]
    bag = s.spoil(flight / "bag", folder / "bag", *brief, *spoilers)
    code = main(["track", str(bag), "--out", str(folder / "run")])
    return code, json.loads((folder / "run/report.json").read_text())


def test_a_wrong_first_stamp_costs_only_that_sample(flight, tmp_path):
    firsts = s.restamped(s.IMAGE, lambda _: 0, (0, 0.07)), s.shifted(s.IMU, 1e5, (0, 0.003))
    code, report = track(flight, tmp_path, *firsts)
    assert code == 0 and report["duration_s"] == pytest.approx(SECONDS, abs=0.4)
    assert len(read_poses(tmp_path / "run/trajectory.tum")[0]) >= report["frames"] - 3
