import shutil
import threading
from types import SimpleNamespace

import pytest

import recording_makers as makers
from cairn_bringup.recorder import bag_writer, spool
from cairn_bringup.recorder.bag_writer import new_folder
from cairn_bringup.recorder.choice import choose_images, choose_small
from cairn_bringup.recorder.settings import Limits
from cairn_bringup.recorder.spool import Spool
from cairn_bringup.recordings.bag import Bag, Topic
from cairn_bringup.recordings.camera_topics import COMPRESSED_IMAGE, RAW_IMAGE
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_core.errors import InputError
from cairn_core.imu_decoding import IMU

IMAGE, SAMPLES = Topic("/image", RAW_IMAGE), Topic("/imu", IMU)


def spooling(folder, **limits):
    queue = Spool(new_folder(folder / "bag"), Limits(**{"spare_gb": 0.0} | limits))
    for topic in (IMAGE, SAMPLES):
        queue.announce(topic, latched=False)
    return queue


def add(queue, count):
    for index in range(count):
        queue.add(IMAGE, index, b"\1" * 50_000)
        queue.add(SAMPLES, index, b"\2" * 300)


def test_a_bag_never_takes_the_place_of_anything(tmp_path):
    makers.write(tmp_path / "bag-2", "mine")
    assert [new_folder(tmp_path / "bag").name for _ in range(3)] == ["bag", "bag-3", "bag-4"]
    with pytest.raises(InputError, match="Cannot record to"):
        new_folder(tmp_path / "bag-2/bag")


def test_recording_stops_under_the_cap_with_a_whole_bag(tmp_path):
    queue = spooling(tmp_path, max_gb=0.003)
    add(queue, 100)
    queue.close()
    assert "reached max_gb, 0.003 GB" in queue.stopped
    assert 2.9e6 < sum(file.stat().st_size for file in queue.folder.iterdir()) <= 3e6
    with Bag(queue.folder) as bag:
        assert sum(bag.counts.values()) == queue.messages and not bag.warnings


def test_recording_stops_before_it_takes_the_room_that_is_left_for_the_scan(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2.001e9))
    queue = spooling(tmp_path, spare_gb=2.0)
    add(queue, 100)
    queue.close()
    assert "only 2.0 GB is free, which is left for the scan" in queue.stopped
    assert sum(file.stat().st_size for file in queue.folder.iterdir()) < 1e6


def test_a_stalled_card_costs_images_and_no_imu_sample(tmp_path, monkeypatch):
    card = threading.Event()
    monkeypatch.setattr(bag_writer.os, "fsync", lambda _: card.wait())
    monkeypatch.setattr(spool, "_IMAGE_ROOM", 10**6)
    queue = spooling(tmp_path)
    add(queue, 100)
    card.set()
    queue.close()
    with Bag(queue.folder) as bag:
        assert bag.counts == {IMAGE: 20, SAMPLES: 100}
    assert (queue.images_dropped, queue.stopped) == (80, "")


def test_a_hole_in_an_unclosed_bag_costs_only_its_chunk(tmp_path):
    writer = bag_writer.BagWriter(new_folder(tmp_path / "bag"))
    writer.announce(IMAGE, latched=False)
    for index in range(1, 5):
        writer.write([(IMAGE, index, bytes([index]) * 20_000)])
    synced = (tmp_path / "bag/bag_0.mcap").read_bytes()
    writer.close()
    cut = makers.write(tmp_path / "cut/bag_0.mcap", synced.replace(b"\3" * 4096, bytes(4096), 1))
    with Bag(cut.parent) as bag:
        assert [cdr[0] for _, _, cdr in bag.messages([IMAGE])] == [1, 2, 4]


def test_each_camera_is_recorded_once_and_names_narrow_the_choice():
    raw = ["color/image_raw", "color/image_rect_color", "infra1/image_rect_raw", "depth/image_rect_raw"]
    packed = ["color/image_raw/compressed", "color/image_raw/zstd", "color/image_raw/compressedDepth"]
    packed += ["depth/image_rect_raw/compressed", "depth/image_rect_raw/compressedDepth"]
    offered = [Topic(f"/{name}", RAW_IMAGE) for name in raw]
    offered += [Topic(f"/{name}", COMPRESSED_IMAGE) for name in packed]
    offered += [Topic(name, IMU) for name in ("/gyro/sample", "/accel/sample", "/gimbal/imu")]

    def chosen(**names):
        named = ReadingSettings(**names)
        topics = [copies[0] for copies in choose_images(offered, named).values()]
        return " ".join(topic.name for topic in topics + choose_small(offered, named))

    colour, halves = "/color/image_raw/compressed", "/accel/sample /gyro/sample"
    assert chosen(imu="none") == f"{colour} /depth/image_rect_raw /infra1/image_rect_raw"
    assert chosen(image="/color/image_raw", imu="/imu") == f"{colour} {halves}"
