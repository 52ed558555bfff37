"""A card that is full or stalls."""

import os
import resource
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import pytest

from cairn_core import pending, scan_writer
from cairn_core.scan import Scan
from cairn_core.scan_writer import ScanWriter
from cairn_fusion.stored import stored_map
from made_up_scans import (
    PHOTO_BYTES,
    PROGRESS,
    SCAN,
    begin,
    fly,
    photo,
    summary,
    table,
    update,
    whole_keyframes,
)


def until(condition):
    deadline_s = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.01)
    return result


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def stalled(folder):
    with Scan(folder) as scan:
        scan._db.execute("BEGIN IMMEDIATE")
        yield


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(scan_writer, "_STALL_S", 0.3)


@pytest.fixture
def writer(tmp_path):
    writer = begin(tmp_path)
    fly(writer, 0, 3)
    assert writer.flush(60)
    yield writer
    writer.join()


@pytest.fixture
def card(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "card", tmp_path], check=False).returncode:
        pytest.skip("mounting a filesystem takes root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_stalled_card_holds_up_no_call_and_gets_all_in_the_end(writer, tmp_path):
    with stalled(tmp_path):
        fly(writer, 3, 40)
        writer.write(Scan.append, [], table(40, quaternion=(0, 0, 1, 0)), PROGRESS)  # a join turns the map
        for revision in range(1, 30):
            writer.write(
                Scan.update_map, update(revision, [0, revision], removed=[revision - 1] * (revision > 1))
            )
            writer.write(Scan.set_note, "count", revision)
        assert [keyframe.photo for keyframe in writer.keyframes(38, 8)] == [photo(38), photo(39)]
        assert not writer.flush(0.1) and writer.unstored == 37
        until(lambda: "stalling" in writer.trouble)
    assert writer.flush(60) and (writer.trouble, writer.unstored) == ("", 0)
    assert whole_keyframes(tmp_path) == 40
    with Scan(tmp_path) as scan:
        assert {s.key.keyframe: len(s.surfels) for s in scan.submaps("landed")} == {0: 29, 29: 29}
        assert scan.note("count") == 29
        np.testing.assert_allclose([leg.motion[:3] for leg in scan.legs()], [[-1, 0, 0]] * 40, atol=1e-9)
    assert [k.photo for k in until(lambda: writer.keyframes(1, 2))] == [photo(1), photo(2)]


def test_writes_that_fail_are_tried_again_in_order(writer, tmp_path):
    with files_limited_to(1_000_000):
        fly(writer, 3, 60)
        assert not writer.flush(60)
        until(lambda: "Cannot write to" in writer.trouble)
        assert whole_keyframes(tmp_path) == 60 - writer.unstored < 60
    assert writer.flush(60) and not writer.trouble
    assert whole_keyframes(tmp_path) == 60


def test_the_queue_is_bounded_and_the_scan_says_where_it_ends(writer, tmp_path, monkeypatch):
    monkeypatch.setattr(pending, "MOST_KEYFRAME_BYTES", 10.5 * PHOTO_BYTES)
    with stalled(tmp_path):
        fly(writer, 3, 20)
        assert "Nothing more is stored" in writer.trouble
    assert writer.flush(60)
    fly(writer, 20, 22)
    assert writer.flush(60) and writer.unstored == 9
    assert whole_keyframes(tmp_path) == 13
    with Scan(tmp_path) as scan:
        assert "the last 9 keyframes are missing" in scan.note("tracking")["warnings"][0]


def test_the_last_of_a_card_goes_to_keyframes(card):
    (ballast := card / "bag").write_bytes(bytes(8 << 20))
    tracking, fusion = begin(card / "out"), ScanWriter(card / "out", scan=SCAN)
    fly(tracking, 0, 5)
    fusion.write(Scan.update_map, update(1, [0]))
    fusion.write(Scan.put_depth, "survey", 0, b"survey")
    assert not tracking.flush(60) and not fusion.flush(60)

    os.truncate(ballast, 6 << 20)  # written anew, it would leave the card empty for a moment
    assert tracking.flush(60) and "nearly full" in tracking.trouble and tracking.refused
    until(lambda: "nearly full" in fusion.trouble)
    assert whole_keyframes(card / "out") == 5 and not fusion.flush(60)

    ballast.unlink()
    until(lambda: fusion.flush(60) and not fusion.trouble)
    with Scan(card / "out") as scan:
        assert len(list(scan.submaps("landed"))) == 1 and scan.depth("survey", 0) == b"survey"
    tracking.join()
    fusion.join()


def test_a_writer_leaves_alone_a_scan_that_took_its_folder_meanwhile(writer, tmp_path):
    second = begin(tmp_path)
    fly(second, 0, 5)
    until(lambda: "already holds a scan" in second.trouble)
    second.folder = tmp_path / "free"  # or its thread would go on trying during later tests
    second.join(60)
    assert (whole_keyframes(tmp_path), whole_keyframes(second.folder)) == (3, 5)


def test_nothing_is_stored_that_hangs_from_a_keyframe_that_is_not(writer, tmp_path):
    fusion = ScanWriter(tmp_path, scan=SCAN)
    fusion.write(Scan.put_depth, "survey", 3, b"stored in the end")
    fusion.write(Scan.update_map, update(1, [0, 4]))
    assert not fusion.flush(60)
    fly(writer, 3, 4)
    assert writer.flush(60) and not fusion.flush(60)
    fusion.give_up()
    fly(writer, 4, 5)
    assert writer.flush(60)
    fusion.join()
    with Scan(tmp_path) as scan:
        assert scan.measured_count() == 4 and stored_map(scan, table(5)) is None


def test_the_map_to_go_on_from_is_the_one_that_fits_the_poses(writer, tmp_path):
    writer.write(Scan.update_map, update(1, [0, 1]))
    writer.write(Scan.set_final, final := table(3, (0, 0, 1, 0)), update(5, [2]).changed, summary(5))
    assert writer.flush(60)
    with Scan(tmp_path) as scan:
        for poses, edition, newest, sizes in ((table(3), "landed", 1, [1, 1]), (final, "final", 2, [5])):
            found, stored = stored_map(scan, poses)
            assert (found, stored.newest.keyframe) == (edition, newest)
            assert [len(submap.surfels) for submap in stored.changed] == sizes
