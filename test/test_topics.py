"""Which of a bag's topics are taken for the rig's."""

import numpy as np
import pytest

import recording_makers as makers
from bag_files import records_of, write_mcap, write_ros1
from cairn_bringup.recordings.opening import open_source
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_core.errors import InputError
from cairn_core.measurements import ImuSample
from recording_makers import rig_topics

GREY, JPEG = makers.image(makers.picture()), makers.compressed(makers.encoded(makers.picture(), ".jpg"))
DEPTH = np.full((48, 64), 2000, np.uint16)


def opened(folder, topics, calibration="", **settings):
    files = [makers.write(folder / "calibration.yaml", calibration)] * bool(calibration)
    return open_source(
        write_mcap(folder / "bag.mcap", records_of(topics)), files, ReadingSettings(**settings)
    )


def without(*names):
    return {name: messages for name, messages in rig_topics().items() if name not in names}


def cameras(*names, with_info=True):
    topics = without("/camera/image_raw", "/camera/camera_info") | {name: [GREY] for name in names}
    return topics | {
        f"{name.rpartition('/')[0]}/camera_info": [makers.camera_info()] for name in names if with_info
    }


def test_the_evident_topics_of_a_crowded_bag(tmp_path):
    extra = {
        "/camera/image_raw/compressed": [JPEG] * 4,
        "/camera/image_raw/zstd": [makers.compressed(b"?", "zstd")] * 9,
        "/camera/image_raw/compressedDepth": [makers.compressed(b"")],
        "/camera/image_rect_color": [GREY] * 4,
        "/cairn/view": [GREY],
        "/aligned/image_raw": [makers.image(DEPTH, "16UC1", 128)],
        "/aligned/image_raw/compressedDepth": [makers.compressed(b"?", "16UC1; compressedDepth png")],
        "/aligned/camera_info": [makers.camera_info()],
        "/imu/data": [makers.imu()],
        "/camera/gyro/sample": [makers.imu()],
        "/camera/accel/sample": [makers.imu()],
        "/mavros/raw/fix": [makers.gnss()],
        "/imu/diff_pressure": [makers.pressure(3.0)],
    }
    topics = opened(tmp_path, rig_topics() | extra).topics
    taken = {topic.name for topic in (*topics.sensors(), topics.camera_info)}
    assert taken == {*without("/fix", "/tf_static"), "/mavros/raw/fix"}
    assert len(topics.warnings) == 1 and "may be depth" in topics.warnings[0]


@pytest.mark.parametrize("raw", [[GREY], [makers.image(makers.picture(), "yuv411")] * 8])
def test_a_raw_topic_that_is_throttled_or_undecodable_loses_to_the_compressed_one(tmp_path, raw):
    extra = {"/camera/image_raw": raw, "/camera/image_raw/compressed": [JPEG] * 8}
    assert opened(tmp_path, rig_topics() | extra).topics.image.name == "/camera/image_raw/compressed"


def test_of_a_depth_cameras_transports_the_one_that_keeps_the_distances(tmp_path):
    packed = makers.compressed(bytes(12) + makers.encoded(DEPTH), "16UC1; compressedDepth png")
    lossy = makers.compressed(JPEG.data, "16UC1; jpeg compressed mono8")
    extra = {"/depth/image/compressed": [lossy], "/depth/image/compressedDepth": [packed]}
    assert opened(tmp_path, rig_topics() | extra).topics.depth_image.name == "/depth/image/compressedDepth"


@pytest.mark.parametrize(
    "topics",
    [
        cameras("/stereo/left/image_raw", "/stereo/right/image_raw"),
        cameras("/rs/color/image_raw", "/rs/infra1/image_rect_raw", "/rs/infra2/image_rect_raw"),
        cameras("/rs/infra1/image_rect_raw", "/rs/infra2/image_rect_raw"),
        cameras("/front/image_raw") | cameras("/detector/debug", with_info=False),
    ],
)
def test_the_evident_camera_is_taken_and_named_unless_a_file_may_be_anothers(tmp_path, topics):
    first, second, *_ = (name for name, messages in topics.items() if messages[0] is GREY)
    source = opened(tmp_path, topics)
    assert source.topics.image.name == first
    assert f"{first} is used" in source.warnings[0] and f"reading.image={second}" in source.warnings[0]
    with pytest.raises(InputError, match="several cameras"):
        opened(tmp_path, topics, makers.OST)


@pytest.mark.parametrize(
    ("stated", "taken"),
    [("/b/image_raw", "/b/image_raw"), ("b/image_rect", "/b/image_rect"), ("/c/image_raw", "/c/image_mono")],
)
def test_a_calibrations_rostopic_picks_the_camera_and_the_imu(tmp_path, stated, taken):
    topics = cameras("/a/image_raw", "/b/image_raw", "/b/image_rect", "/c/image_mono")
    text = makers.KALIBR.replace("/left/image_raw", stated) + "imu0: {rostopic: /imu/data}\n"
    source = opened(tmp_path, topics | {"/gimbal/imu": [makers.imu()]}, text)
    assert (source.topics.image.name, source.topics.imu.name) == (taken, "/imu/data_raw")
    assert source.rig.camera.pinhole.fx == 70 and not source.warnings


def test_a_camera_that_is_encoded_as_depth_is_named(tmp_path):
    with pytest.raises(InputError, match=r"image_raw is encoded as depth.*mono16"):
        opened(tmp_path, rig_topics() | {"/camera/image_raw": [makers.image(DEPTH, "16UC1", 128)]})


def test_several_cameras_or_imus_are_listed_and_can_be_chosen(tmp_path):
    topics = rig_topics() | {
        "/camera/image_raw/compressed": [JPEG],
        "/down/image_raw": [makers.image(makers.picture(77))],
        "/down/camera_info": [makers.camera_info(k=[40, *makers.K[1:]])],
        "/gimbal/imu": [makers.imu(gyro_x=5)],
    }
    with pytest.raises(
        InputError, match=r"one: --set reading.image=/camera/image_raw or \S+ \S+=/down/image_raw"
    ):
        opened(tmp_path, topics)
    with pytest.raises(InputError, match=r"no image topic /up. Choose one"):
        opened(tmp_path, topics, image="/up")
    with pytest.raises(InputError, match=r"--set reading.imu=/gimbal/imu or --set reading.imu=/imu/data_raw"):
        opened(tmp_path, topics, image="/down/image_raw")
    source = opened(tmp_path, topics, image="down/image_raw", imu="/gimbal/imu")
    assert source.rig.camera.pinhole.fx == 40
    assert [shot.decode().grey.mean() for shot in source.shots()] == [77]
    assert [each.gyro_rad_s[0] for each in source.samples() if isinstance(each, ImuSample)] == [5]


@pytest.mark.parametrize(
    ("extra", "found"),
    [
        ({"/info": [makers.camera_info()]}, True),
        ({"/info": [makers.camera_info(frame="other")]}, False),
        (cameras("/down/image_raw"), False),  # a driver gives all its cameras one frame by default
    ],
)
def test_a_camera_info_elsewhere_counts_only_if_it_is_this_cameras(tmp_path, extra, found):
    source = opened(tmp_path, without("/camera/camera_info") | extra, image="/camera/image_raw")
    assert bool(source.topics.camera_info) == found


@pytest.mark.parametrize("gimbal", [False, True])
def test_a_transform_on_tf_counts_as_static_if_it_never_changes(tmp_path, gimbal):
    mount = [makers.transform("imu", "mount", (1, 0, step * gimbal, 0, 0, 0, 1)) for step in (0, 0, 0.1)]
    topics = rig_topics() | {"/tf_static": [makers.transform("mount", "optical")], "/tf": mount}
    source = open_source(write_ros1(tmp_path / "old.bag", records_of(topics)), [], ReadingSettings())
    if gimbal:
        with pytest.raises(InputError, match="no transform between"):
            source.calibrate()
    else:
        assert np.allclose(source.rig.body_from_camera[:3, 3], [1.1, 0.2, 0.3])
