"""Real rigs' habits in bags, and the parts of their live handling that need no ROS."""

import sqlite3
from contextlib import closing

import pytest

import recording_makers as makers
from cairn_bringup.config import load_config
from cairn_bringup.imu_rate.requests import HIGHRES_IMU, RAW_IMU, Requests
from cairn_bringup.recordings.bag_source import plain_messages
from cairn_bringup.recordings.opening import open_recording, open_source
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_core.decoding import decode_serialized_imu
from cairn_core.errors import InputError
from cairn_core.imu_decoding import IMU, ImuDecoder, serialize_imu
from cairn_core.measurements import ImuSample
from field_rigs import RIGS


@pytest.mark.parametrize("with_profile", [False, True])
@pytest.mark.parametrize("name", RIGS)
def test_a_rigs_bag_from_humble(tmp_path, name, with_profile):
    rig = RIGS[name]
    bag = makers.write_bag(tmp_path / "bag", rig.topics, "SQLITE3")
    with closing(sqlite3.connect(bag / "bag.db3")) as db:
        db.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    files = [makers.write(tmp_path / "ost.yaml", makers.OST)] * rig.lens_file
    recording = open_recording(bag, files, None, load_config([rig.config] * with_profile).reading)
    measurements = list(recording.measurements())
    rig.check(recording.rig, measurements, recording.warnings)


@pytest.mark.parametrize("name", ["px4 and usb_cam", "realsense in halves"])
def test_a_replay_gets_whole_imu_messages(tmp_path, name):
    source = open_source(makers.write_bag(tmp_path / "bag", RIGS[name].topics), [], ReadingSettings())
    played = plain_messages(source.bag, source.topics, [source.topics.imu])
    cdrs = [cdr for _, _, cdr in played]
    assert list(map(decode_serialized_imu, cdrs)) == [s for s in source.samples() if isinstance(s, ImuSample)]
    frame = makers.TYPES.deserialize_cdr(cdrs[0], IMU).header.frame_id
    assert frame in ("base_link_frd", "camera_gyro_optical_frame")


def test_zero_intrinsics_are_refused_but_the_frames_can_still_be_read(tmp_path):
    bag = makers.write_bag(tmp_path / "bag", RIGS["mavros and camera_ros in NV21"].topics)
    with pytest.raises(InputError, match="all zero"):
        open_recording(bag, [], None, ReadingSettings())
    assert len([shot.decode() for shot in open_source(bag, [], ReadingSettings()).shots()]) == 4


def test_usb_cams_example_calibration_is_pointed_out(tmp_path):
    info = makers.camera_info(k=[438.783367, 0, 305.6, 0, 437.3, 243.7, 0, 0, 1])
    info.width, info.height = 640, 480
    topics = makers.rig_topics() | {"/camera/camera_info": [info]}
    source = open_source(makers.write_bag(tmp_path / "bag", topics), [], ReadingSettings())
    assert source.rig.camera.pinhole.width == 640
    assert "usb_cam's example" in source.warnings[0]


def test_a_profiles_optional_sensors_may_be_missing_from_the_bag(tmp_path):
    topics = {n: m for n, m in RIGS["ardupilot and usb_cam"].topics.items() if n != "/ap/navsat"}
    bag = makers.write_bag(tmp_path / "bag", topics)
    recording = open_recording(bag, [], None, load_config(["ardupilot_dds"]).reading)
    assert recording.warnings == ["The bag has no /ap/navsat, and is mapped without it."]


def test_no_acceleration_is_made_up_across_a_gap_and_a_clock_may_step_back():
    decoder, stamps_ms = ImuDecoder(), []
    gyro, accel = (decoder.for_topic(f"/{half}/sample", IMU) for half in ("gyro", "accel"))
    for t in [*range(5000, 5400, 10), *range(1000, 1100, 10)]:
        cdr = serialize_imu(ImuSample(t * 10**6, (1, 2, 3), (t, 0, 0)), "imu")
        samples = gyro(cdr) + (accel(cdr) if t % 20 == 0 and not 5100 < t < 5300 else [])
        assert all(sample.accel_m_s2[0] == sample.stamp_ns / 1e6 for sample in samples)
        stamps_ms += [sample.stamp_ns // 10**6 for sample in samples]
    assert stamps_ms == [*range(5000, 5110, 10), *range(5300, 5390, 10), *range(1010, 1090, 10)]
    assert decoder.warnings()[0].startswith("19 gyro samples were left out")


def test_the_imu_is_asked_for_again_only_while_it_is_slow():
    requests = Requests()

    def asked(*rates_hz, refusing=()):
        sent = []
        for rate_hz in rates_hz:
            requests.each_second(rate_hz)
            while request := requests.take():
                sent.append(request.message_id)
                if request in refusing:
                    requests.refused(request)
        return sent

    assert asked(0, refusing=[HIGHRES_IMU]) == [105, RAW_IMU.message_id, 24, 29]
    assert asked(0, 120, 200, 199, 90, 201, 200) == []
    assert asked(50, 50) == [105, 24, 29]
    assert asked(50, 50, 50) == [105, 27, 24, 29]
