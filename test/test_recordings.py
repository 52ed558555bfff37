import shutil

import numpy as np
import pytest

import recording_makers as makers
from cairn_bringup.recordings.bag import Bag
from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.recordings.topics import choose_topics
from cairn_core.errors import InputError
from cairn_core.geometry import pose_from_row
from cairn_core.measurements import Frame, GnssFix, ImuSample, OutsidePose, Pressure
from cairn_core.tum import write_poses
from recording_makers import START_NS, frame_stamps, rig_topics, write, write_bag, write_euroc, write_tum


def opened(path, calibration=(), poses=None, **settings):
    return open_recording(path, calibration, poses, ReadingSettings(**settings))


def of_kind(recording, kind):
    return [measurement for measurement in recording.measurements() if isinstance(measurement, kind)]


def glide(folder, stamps_ns):
    """Poses that move 1 m along x and turn 0.1 rad in each second."""
    seconds = (np.array(stamps_ns) - stamps_ns[0]) / 1e9
    rows = [[t, 0, 0, 0, 0, np.sin(t / 20), np.cos(t / 20)] for t in seconds]
    write_poses(folder / "poses.tum", stamps_ns, pose_from_row(rows))
    return folder / "poses.tum"


def without(*names):
    return {name: messages for name, messages in rig_topics().items() if name not in names}


def assert_is_the_small_flight(recording):
    frames = [(frame.stamp_ns, frame.grey.mean()) for frame in of_kind(recording, Frame)]
    assert frames == list(zip(frame_stamps(), [0, 10, 20, 30], strict=True))
    imu = [(START_NS + index * 25_000_000, (0.1, 0.2, 0.3), (1, 2, 9.8)) for index in range(8)]
    assert of_kind(recording, ImuSample) == imu
    stamps_ns = [measurement.stamp_ns for measurement in recording.measurements()]
    assert stamps_ns == sorted(stamps_ns)
    assert (recording.frame_count, recording.frames_dropped, recording.warnings) == (4, 0, [])


@pytest.mark.parametrize(
    ("name", "storage", "compression", "inside"),
    [
        ("bag", "MCAP", "NONE", ""),
        ("bag", "MCAP", "STORAGE", "bag.mcap"),
        ("bag", "MCAP", "FILE", ""),
        ("bag", "SQLITE3", "MESSAGE", ""),
        ("bag", "SQLITE3", "NONE", "bag.db3"),
        ("ros1.bag", "", "", ""),
    ],
)
def test_every_kind_of_bag_gives_the_same_flight(tmp_path, name, storage, compression, inside):
    recording = opened(write_bag(tmp_path / name, rig_topics(), storage, compression) / inside)
    assert_is_the_small_flight(recording)
    assert of_kind(recording, GnssFix) == [(START_NS, 47, 8, 450, (2, 3, 4))]
    assert of_kind(recording, Pressure) == [(START_NS, 96000)]
    assert recording.rig.camera.pinhole.matrix.ravel().tolist() == makers.K
    assert np.allclose(recording.rig.body_from_camera[:3, 3], [0.1, 0.2, 0.3])


@pytest.mark.parametrize("inside", ["", "mav0"])
def test_a_euroc_folder(tmp_path, inside):
    recording = opened(write_euroc(tmp_path) / inside)
    assert_is_the_small_flight(recording)
    assert np.allclose(recording.rig.body_from_camera[:3, 3], [0.5, 2, 3])


def test_euroc_sensors_can_be_named(tmp_path):
    folder = write_euroc(tmp_path) / "mav0"
    shutil.copytree(folder / "cam0", folder / "cam1")
    write(folder / "cam1/sensor.yaml", makers.EUROC_CAMERA.replace("[80", "[85"))
    assert [opened(folder, image=name).rig.camera.pinhole.fx for name in ("", "cam1")] == [80, 85]
    with pytest.raises(InputError, match="no sensor cam2; it has cam0, cam1, imu0"):
        opened(folder, image="cam2")


def test_a_tum_folder_is_read_only_with_poses_that_were_asked_for(tmp_path):
    poses = glide(tmp_path, [second * 10**9 for second in (1, 2, 3, 4)]).rename(tmp_path / "truth.tum")
    write_tum(tmp_path)
    with pytest.raises(InputError, match=r"no IMU.*--poses"):
        opened(tmp_path)
    recording = opened(tmp_path, poses=poses)
    assert [type(measurement) for measurement in recording.measurements()] == [OutsidePose, Frame] * 4
    assert of_kind(recording, Frame)[2].photo() == (tmp_path / "rgb/2.png").read_bytes()
    assert (recording.rig.body_from_camera == np.eye(4)).all()
    assert not (recording.warnings or recording.rig.has_imu or recording.rig.has_depth)


def test_poses_in_utm_are_refused(tmp_path):
    poses = write(tmp_path / "utm.tum", "1 500000 5300000 400 0 0 0 1\n2 500001 5300000 400 0 0 0 1\n")
    with pytest.raises(InputError, match=r"5,300 km.*Subtract"):
        opened(write_tum(tmp_path), poses=poses)


def test_poses_are_interpolated_on_the_imus_clock(tmp_path):
    poses = glide(tmp_path, [START_NS + index * 33_000_000 for index in range(7)])
    recording = opened(
        write_bag(tmp_path / "bag", rig_topics()), [write(tmp_path / "k.yaml", makers.KALIBR)], poses
    )
    stream = of_kind(recording, Frame | OutsidePose)
    assert [frame.stamp_ns for frame in stream[1::2]] == frame_stamps()
    for (stamp_ns, pose, _), seconds in zip(stream[::2], [0.02, 0.07, 0.12, 0.17], strict=True):
        assert stamp_ns == START_NS + round(seconds * 1e9)
        assert np.allclose([pose[0, 3], pose[1, 0]], [seconds, np.sin(seconds / 10)])
    assert len(of_kind(recording, ImuSample)) == 8


@pytest.mark.parametrize(
    ("poses_ms", "frames_s"),
    [
        ([0, 1000, 3000, 4000, 5000], [1, 3, 4]),  # one photograph has no pose
        ([t for t in range(5, 3500, 10) if abs(t - 1000) > 20 and abs(t - 2000) > 200], [1, 3]),
    ],
)
def test_poses_are_not_guessed_across_gaps_or_beyond_the_ends(tmp_path, poses_ms, frames_s):
    recording = opened(write_tum(tmp_path), poses=glide(tmp_path, [t * 10**6 for t in poses_ms]))
    assert [frame.stamp_ns / 1e9 for frame in of_kind(recording, Frame)] == frames_s
    assert recording.warnings == [f"{4 - len(frames_s)} of 4 frames have no outside pose and were left out."]


def test_poses_of_another_flight_are_refused_with_both_spans(tmp_path):
    with pytest.raises(InputError, match=r"7.000 to 8.000 s, the frames from 1.000 to 4.000 s"):
        opened(write_tum(tmp_path), poses=glide(tmp_path, [7 * 10**9, 8 * 10**9]))


def test_the_imu_can_be_left_out_so_that_poses_are_the_cameras(tmp_path):
    recording = opened(
        write_bag(tmp_path / "bag", rig_topics()), poses=glide(tmp_path, frame_stamps()), imu="none"
    )
    assert (recording.rig.body_from_camera == np.eye(4)).all() and not of_kind(recording, ImuSample)


def test_unusable_images_are_skipped_and_warned_of_once(tmp_path):
    write(write_tum(tmp_path) / "rgb/0.png", b"junk")
    write(tmp_path / "rgb/1.png", makers.encoded(makers.picture()[:10]))
    (tmp_path / "rgb/3.png").unlink()
    recording = opened(tmp_path, poses=glide(tmp_path, [second * 10**9 for second in (1, 2, 3, 4)]))
    assert [frame.stamp_ns for frame in of_kind(recording, Frame)] == [3 * 10**9]
    assert recording.frames_dropped == 3
    assert len(recording.warnings) == 1 and "0.png is no whole" in recording.warnings[0]


@pytest.mark.parametrize("name", ["bag", "ros1.bag"])
def test_replay_gets_ros_2_bytes_and_the_times_of_recording(tmp_path, name):
    with Bag(write_bag(tmp_path / name, rig_topics())) as bag:
        messages = list(bag.messages([choose_topics(bag, ReadingSettings()).image]))
    assert [time_ns - 10**9 for _, time_ns, _ in messages] == frame_stamps()
    first = rig_topics()["/camera/image_raw"][0]
    assert messages[0][2] == bytes(makers.TYPES.serialize_cdr(first, first.__msgtype__))


@pytest.mark.parametrize(
    ("topics", "cause"),
    [
        (without("/camera/image_raw"), "has no camera; it holds .*/imu/data_raw"),
        (without("/camera/camera_info"), "no calibration"),
        (without("/tf_static"), "no transform between"),
        (without("/imu/data_raw"), "no IMU.*--poses"),
        (rig_topics() | {"/camera/image_raw": [makers.image(makers.picture(), "h264")]}, "'h264'"),
        (
            rig_topics() | {"/camera/image_raw": [makers.image(makers.picture(), width=32)]},
            "32 x 48.*64 x 48",
        ),
    ],
)
def test_unusable_bags_are_refused_on_opening(tmp_path, topics, cause):
    with pytest.raises(InputError, match=cause):
        opened(write_bag(tmp_path / "bag", topics))


def test_wrong_paths_are_named(tmp_path):
    bag = write_bag(tmp_path / "bag", rig_topics())
    for arguments, cause in [
        ([tmp_path / "typo"], "typo does not exist"),
        ([write(bag / "notes.txt", "windy")], "no recording.*such as .*bag"),
        ([bag, [tmp_path / "typo.yaml"]], "Cannot read .*typo.yaml"),
        ([bag, [], tmp_path / "typo.tum"], "Cannot read .*typo.tum"),
    ]:
        with pytest.raises(InputError, match=cause):
            opened(*arguments)


@pytest.mark.parametrize(
    ("name", "poses", "frames", "imu_samples"),
    [("facade_brick/bag", "", 845, 11295), ("euroc_mh05", "", 585, 6479), ("herz_jesu", "truth.tum", 25, 0)],
)
def test_the_reference_recordings_are_read_whole(shared, name, poses, frames, imu_samples):
    path = shared / "data" / name
    recording = opened(path, poses=path / poses if poses else None)
    kinds = [type(measurement) for measurement in recording.measurements()]
    assert (kinds.count(Frame), kinds.count(ImuSample), recording.warnings) == (frames, imu_samples, [])
