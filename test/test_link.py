"""The copy of a scan that a split graph makes, with no DDS between its two ends."""

import dataclasses

import cv2
import numpy as np
import pytest

import made_up_scans as made_up
from cairn_bringup.link import wire
from cairn_bringup.link.receiver import Receiver
from cairn_bringup.link.sender import Sender
from cairn_core.camera import Camera, Pinhole
from cairn_core.errors import InputError
from cairn_core.records import Key, ModelView
from cairn_core.scan import Scan

WALL = cv2.resize(np.random.default_rng(0).integers(0, 255, (30, 40, 3), np.uint8), (640, 480))
PHOTO = cv2.imencode(".png", WALL)[1].tobytes()


def fly(folder, stop, number=made_up.SCAN, clock_ns=0):
    with Scan(folder, create=True) as scan:
        scan.set_rig(made_up.RIG)
        scan.set_note("scan", number)
        for index in range(scan.keyframe_count(), stop):
            ((keyframe, leg),), poses, progress = made_up.step(index)
            keyframe = dataclasses.replace(
                keyframe, key=Key(number, 0, index), stamp_ns=clock_ns + index, photo=PHOTO
            )
            scan.append([(keyframe, leg)], poses, progress)


def move(folder, rows, shift_m):
    with Scan(folder) as scan:
        poses = scan.poses("landed")
        poses.map_from_camera[rows, 1, 3] += shift_m
        scan.append([], poses, made_up.PROGRESS)


def exchange(sender, receiver, rounds=1, closed=None):
    for _ in range(rounds):
        news = wire.unpack(wire.pack(sender.answer(receiver.held, closed)))
        receiver.take(news)
        if writer := receiver.writer:
            assert writer.flush(60)
        if receiver.turn(news) and writer:
            writer.join(60)
    return news


def table(folder):
    with Scan(folder) as scan:
        return scan.poses("landed").map_from_camera


@pytest.fixture
def ends(tmp_path):
    fly(tmp_path / "drone", 7)
    sender, receiver = Sender(tmp_path / "drone"), Receiver(tmp_path / "laptop", 1)
    exchange(sender, receiver, 4)
    return sender, receiver


def test_only_poses_that_moved_cross_and_the_last_millimetre_waits_for_the_landing(ends, tmp_path):
    assert exchange(*ends)["poses"] is None and len(table(tmp_path / "laptop")) == 7
    move(tmp_path / "drone", slice(None), 6e-4)
    move(tmp_path / "drone", [2], 0.5)
    assert np.frombuffer(exchange(*ends)["poses"]["moved"], bool).nonzero()[0].tolist() == [2]
    assert not ends[0].level
    exchange(*ends, 2, closed=(made_up.SCAN, 7))
    np.testing.assert_allclose(table(tmp_path / "laptop"), table(tmp_path / "drone"), rtol=0, atol=1e-12)
    assert ends[0].level and ends[1].poses.closed


def test_a_laptop_that_was_away_completes_the_old_scan_before_the_new(ends, tmp_path):
    ends[1].writer.join(60)
    fly(tmp_path / "drone", 11)
    fly(tmp_path / "drone/scan-2", 4, number=99)
    exchange(Sender(tmp_path / "drone"), Receiver(tmp_path / "laptop", 2), 4)
    assert [len(table(tmp_path / name)) for name in ("laptop", "laptop/scan-2")] == [11, 4]
    with Scan(tmp_path / "laptop/scan-2") as scan:
        photo = scan.keyframe(3).photo
    assert np.abs(cv2.imdecode(np.frombuffer(photo, np.uint8), 1) - WALL.astype(float)).mean() < 6


def test_another_flights_copy_is_left_alone(ends, tmp_path):
    ends[1].writer.join(60)
    fly(tmp_path / "other", 2, number=99)
    exchange(Sender(tmp_path / "other"), Receiver(tmp_path / "laptop", 2), 2)
    assert [len(table(tmp_path / name)) for name in ("laptop", "laptop/scan-2")] == [7, 2]
    fly(tmp_path / "twin", 9, clock_ns=5)
    with pytest.raises(InputError, match="holds another flight"):
        exchange(Sender(tmp_path / "twin"), Receiver(tmp_path / "laptop", 3), 2)


@pytest.mark.parametrize("coding", [wire.PHOTO, wire.THRIFTY_PHOTO])
def test_a_large_photo_crosses_small_and_arrives_at_its_cameras_size(coding):
    camera, large = Camera(Pinhole(1920, 1080, 1e3, 1e3, 960.0, 540.0)), cv2.resize(WALL, (1920, 1080))
    keyframe = dataclasses.replace(
        made_up.step(0)[0][0][0], camera=camera, photo=cv2.imencode(".jpg", large)[1].tobytes()
    )
    packed = wire.unpack(wire.pack(wire.pack_keyframe(keyframe, coding)))
    arrived = cv2.imdecode(np.frombuffer(wire.unpack_keyframe(packed, camera).photo, np.uint8), 1)
    assert len(packed["photo"]) < len(keyframe.photo) / 5 and np.abs(arrived - large.astype(float)).mean() < 6


def test_a_model_view_keeps_its_geometry():
    view = Pinhole(320, 240, 250.0, 250.0, 159.5, 119.5)

    def slanted_wall_m(lens):
        return (8 / (1 - lens.rays(*np.indices((lens.height, lens.width))) @ [0.5, 0.2, 0])).astype("f4")

    model = ModelView(Key(1, 0, 2), view, slanted_wall_m(view), np.full((240, 320), 0.02, "f4"), np.empty(0))
    key, lens, depth_m, sigma_m = wire.unpack_surface(wire.unpack(wire.pack(wire.pack_surface(model))))
    assert (key, lens.width) == (model.key, 160) and np.allclose(sigma_m, 0.02, rtol=1e-3)
    np.testing.assert_allclose(depth_m, slanted_wall_m(lens), rtol=6e-4)


@pytest.mark.parametrize("packed", [b"", b"hello", wire.zlib.compress(b'{"version":0}\n')])
def test_what_is_no_parcel_of_this_version_is_named(packed):
    with pytest.raises(InputError, match="same Cairn on both"):
        wire.unpack(packed)
