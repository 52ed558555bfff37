"""A pulled battery: whatever was not synced is gone."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import numpy as np
import pytest

from cairn_bringup.finishing import finish
from cairn_bringup.run_folder import LIVE_TRAJECTORY, TRAJECTORY
from cairn_core.errors import InputError
from cairn_core.files import replacing
from cairn_core.scan import Scan
from cairn_core.scan_file import check_free
from cairn_core.tum import read_poses
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.tracker import Tracker
from made_up_scans import begin, fly, update, whole_keyframes
from tracking_runs import TRUTH, seconds


@contextmanager
def mounted(image, options):
    (folder := image.with_suffix("")).mkdir()
    if subprocess.run(["mount", "-o", f"loop,{options}", image, folder], check=False).returncode:
        if os.geteuid() or not os.access("/dev/loop-control", os.W_OK):
            pytest.skip("mounting a filesystem takes root and a loop device")
        pytest.fail("the filesystem does not mount")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def card(tmp_path):
    """A real ext4, which writes nothing of its own accord for as long as a test takes."""
    image, tools = tmp_path / "card.img", f"{os.environ['PATH']}:/usr/sbin"
    subprocess.run([shutil.which("mkfs.ext4", path=tools), "-q", image, "32M"], check=True)
    with mounted(image, "commit=600,noauto_da_alloc") as folder:
        yield folder


@contextmanager
def after_a_power_cut(card, name="cut"):
    """The card as another board would find it: the image holds what has reached the device, and no more."""
    with mounted(shutil.copyfile(card.with_suffix(".img"), card.with_name(f"{name}.img")), "rw") as folder:
        yield folder


def test_all_that_was_stored_outlasts_the_power(card):
    writer = begin(card / "flights/monday")
    for count in (1, 20, 100):  # the last is past a checkpoint
        fly(writer, whole_keyframes(writer.folder) if count > 1 else 0, count)
        writer.write(Scan.update_map, update(count, [count - 1]))
        assert writer.flush(60)
        (card / f"unsynced-{count}").write_text("This is what kill -9 would have kept.")
        with after_a_power_cut(card, f"cut-{count}") as found:
            assert whole_keyframes(found / "flights/monday") == count
            with Scan(found / "flights/monday") as scan:
                assert scan.note("fusion")["newest"] == count - 1
            witness = found / f"unsynced-{count}"
            assert not (witness.exists() and witness.read_text())
    writer.join()


def test_a_cut_in_the_middle_of_a_write_leaves_the_scan_as_it_was(card):
    writer = begin(card / "out")
    fly(writer, 0, 5)
    writer.join(60)
    with Scan(card / "out") as scan:
        scan._db.execute("PRAGMA cache_size = 1")  # so that the unfinished transaction spills to the card
        scan._db.execute("UPDATE keyframes SET photo = zeroblob(500000)")
        with (card / "out/scan.db-wal").open("rb") as log:
            os.fsync(log.fileno())
        with after_a_power_cut(card) as found:
            assert (found / "out/scan.db-wal").stat().st_size > 1e6
            assert whole_keyframes(found / "out") == 5


def test_a_replaced_file_is_whole(card):
    for text in ("old", "new"):
        with replacing(card / "out/landed/report.json") as partial:
            partial.write_text(text * 10_000)
        with after_a_power_cut(card, text) as found:
            assert (found / "out/landed/report.json").read_text() == text * 10_000


@pytest.mark.parametrize("left", ["an empty file", "no tables", "no keyframe"])
def test_a_scan_that_was_cut_off_at_birth_does_not_keep_the_next_from_flying(left, tmp_path):
    (tmp_path / "scan.db").touch()
    if left == "no tables":
        with closing(sqlite3.connect(tmp_path / "scan.db")) as db:
            db.execute("PRAGMA journal_mode = WAL")
    if left == "no keyframe":
        begin(tmp_path).join(60)
    else:
        with pytest.raises(InputError, match="its flight ended before anything was stored"):
            Scan(tmp_path)
    check_free(tmp_path, "--out")
    fly(writer := begin(tmp_path), 0, 2)
    writer.join(60)
    assert whole_keyframes(tmp_path) == 2
    with pytest.raises(InputError, match="already holds a scan"):
        check_free(tmp_path, "--out")


def test_a_cut_in_a_hover_keeps_the_trajectory_since_the_last_keyframe(stream, tmp_path):
    tracker, keyframes, poses = Tracker(TRUTH.rig, TrackingSettings()), [], None
    for measurement in stream:
        if seconds(measurement) > 6:
            tracker._wants_keyframe = lambda: False  # as with no parallax, but the truth still moves
        if seconds(measurement) < 7.5:
            for step in tracker.feed(measurement):
                keyframes, poses = keyframes + step.keyframes, step.poses or poses
    with Scan(tmp_path, create=True) as scan:
        scan.set_rig(TRUTH.rig)
        scan.append(keyframes, poses, tracker.progress())
        scan.set_tail(*tracker.open_leg())
    finish(tmp_path, surface=False)
    (stamps_ns, final), (live_ns, live) = (
        read_poses(tmp_path / name) for name in (TRAJECTORY, LIVE_TRAJECTORY)
    )
    assert stamps_ns[-1] == live_ns[-1] > keyframes[-1][0].stamp_ns + 1.3e9
    moved_m = [np.linalg.norm(each[-1, :3, 3] - each[-20, :3, 3]) for each in (final, live)]
    assert moved_m[0] == pytest.approx(moved_m[1], rel=0.05) and moved_m[0] > 0.1
