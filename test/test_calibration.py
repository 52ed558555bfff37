import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from cairn_core.calibration import Calibration
from cairn_core.calibration_checks import check_image_size
from cairn_core.camera import Camera, Pinhole
from cairn_core.errors import InputError
from cairn_core.geometry import invert, make_pose, row_from_pose, transform_points
from cairn_core.lens_doubts import lens_warnings
from cairn_core.measurements import Frame
from cairn_core.rig import ImuNoise
from recording_makers import EUROC_CAMERA, EUROC_IMU, KALIBR, OST, camera_info, transform, write

CAMERA_FROM_IMU = np.array([[0, -1, 0, 0.1], [0, 0, -1, 0.2], [1, 0, 0, 0.3], [0, 0, 0, 1]])


@pytest.fixture
def files(tmp_path):
    return lambda *texts: [write(tmp_path / f"{index}.yaml", text) for index, text in enumerate(texts)]


def published(info, *transforms, files=(), topic=""):
    calibration = Calibration(files, topic)
    calibration.add_camera_info(info)
    for message in transforms:
        calibration.add_transforms(message)
    return calibration


def test_kalibr_gives_the_lens_the_inverted_transform_and_the_time_shift(files):
    rig = Calibration(files(KALIBR)).rig("", "")
    assert rig.camera == Camera(Pinhole(64, 48, 70, 71, 32, 24), "equidistant", (0.01, 0.02, 0.03, 0.04))
    assert np.allclose(CAMERA_FROM_IMU @ rig.body_from_camera, np.eye(4))
    assert rig.time_offset_s == 0.02


def test_a_line_delay_gives_the_readout_and_one_in_microseconds_is_refused(files):
    assert Calibration(files(KALIBR, "line_delay: 5e-4")).rig("", "").camera.readout_s == pytest.approx(0.024)
    with pytest.raises(InputError, match="Give the seconds from one row"):
        Calibration(files(KALIBR, "line_delay: 34"))


def test_without_an_imu_the_body_and_the_clock_are_the_cameras(files):
    rig = Calibration(files(KALIBR)).rig("", None)
    assert (rig.body_from_camera == np.eye(4)).all() and rig.time_offset_s == 0


def test_openvins_states_the_transform_the_other_way_round_and_nests_the_noise(files):
    chain = "%YAML:1.0 # a comment\n\n" + KALIBR.replace("T_cam_imu", "T_imu_cam")
    noise = "%YAML:1.0\nimu0:\n  gyroscope_noise_density: 1e-5\n  accelerometer_random_walk: 3.0e-3\n"
    rig = Calibration(files(chain, noise)).rig("", "")
    assert np.allclose(rig.body_from_camera, CAMERA_FROM_IMU)
    assert rig.imu_noise == ImuNoise(gyro_rad_s_rthz=1e-5, accel_walk_m_s3_rthz=3e-3)


def test_euroc_relates_the_sensors_through_its_body_and_a_later_file_wins(files):
    rig = Calibration(files(EUROC_CAMERA, EUROC_IMU)).rig("", "")
    assert np.allclose(transform_points(rig.body_from_camera, np.array([[1, 0, 0]])), [0.5, 3, 3])
    assert rig.imu_noise == ImuNoise(1e-4, 2e-3, 3e-5, 4e-3)
    rig = Calibration(files(EUROC_CAMERA, EUROC_IMU, KALIBR)).rig("", "")
    assert np.allclose(CAMERA_FROM_IMU @ rig.body_from_camera, np.eye(4))


@pytest.mark.parametrize(
    "text",
    [
        OST,
        OST.replace("distortion_model: plumb_bob\n", ""),
        "\ufeff%YAML:1.0\r\n---\r\n" + OST.replace(": {", ": !!opencv-matrix {").replace("\n", "\r\n"),
    ],
)
def test_a_ros_file_wins_over_an_uncalibrated_camera_info(files, text):
    rig = published(camera_info(k=[0] * 9), files=files(text)).rig("", None)
    assert rig.camera == Camera(Pinhole(64, 48, 60, 61, 30, 22), "radtan", (-0.1, 0.02, 1e-5, 0, 0.003))


def test_rectified_images_go_with_the_projection_matrix(files):
    topic = "/camera/image_rect_color"
    assert Calibration(files(OST), topic).rig("", None).camera == Camera(Pinhole(64, 48, 55, 56, 29, 21))
    assert published(camera_info(), topic=topic).rig("", None).camera == Camera(
        Pinhole(64, 48, 45, 46, 30, 20)
    )


def test_the_topic_picks_the_camera_of_a_chain(files):
    right = KALIBR.replace("cam0", "cam1").replace("left", "right").replace("[70", "[90")
    chain = files(KALIBR + right)
    for topic, fx in {"/right/image_raw/compressed": 90, "/left/image_raw": 70, "cam1": 90, "": 70}.items():
        assert Calibration(chain, topic).rig("", None).camera.pinhole.fx == fx
    with pytest.raises(InputError, match="cam0, cam1, and none has the rostopic /down/image"):
        Calibration(chain, "/down/image")


def test_camera_info_is_cut_and_binned_like_its_images():
    rig = published(camera_info(binning=2, roi=(8, 4, 40, 48))).rig("", None)
    assert rig.camera.pinhole == Pinhole(24, 20, 25, 25.5, 11.5, 9.5)


def test_static_transforms_are_chained_up_and_down_the_tree():
    half = np.sqrt(0.5)
    links = [
        transform("mount", "optical", (1, 0, 0, 0, 0, 0, 1)),
        transform("/base", "/mount", (0, 0, 2, 0, 0, half, half)),
        transform("base", "imu", (0, 3, 0, 1, 0, 0, 0)),
    ]
    rig = published(camera_info(), *links).rig("optical", "/imu")
    # 1 m along the camera's x is (2, 0, 0) on the mount and (0, 2, 2) on the base; the IMU is upside down.
    assert np.allclose(transform_points(rig.body_from_camera, np.array([[1, 0, 0]])), [0, 1, -2])


@given(st.integers(0, 2**32 - 1), st.permutations(range(6)), st.lists(st.booleans(), min_size=6, max_size=6))
def test_links_may_come_in_any_order_and_either_way_round(seed, order, flipped):
    random = np.random.default_rng(seed)
    world_from = make_pose(Rotation.random(7, random).as_matrix(), random.uniform(-1, 1, (7, 3)))
    pairs = [(random.integers(child), child)[:: (-1) ** flip] for child, flip in enumerate(flipped, 1)]
    links = [
        transform(f"/f{a}", f"f{b}", row_from_pose(invert(world_from[a]) @ world_from[b])) for a, b in pairs
    ]
    rig = published(camera_info(), *(links[at] for at in order)).rig("f6", "f5")
    assert np.allclose(world_from[5] @ rig.body_from_camera, world_from[6])


@pytest.mark.parametrize("image_frame", ["camera_optical", "camera_link", "unknown to TF"])
def test_the_optical_frame_is_found_whichever_the_images_name(image_frame):
    links = (
        transform("base_link", "camera_link", (0.1, 0, 0, 0, 0, 0, 1)),
        transform("camera_link", "camera_optical", (0, 0, 0.2, -0.5, 0.5, -0.5, 0.5)),
        transform("base_link", "spoilt and not needed", [0] * 7),
    )
    rig = published(camera_info(frame="camera_optical"), *links).rig(image_frame, "base_link_frd")
    # It looks forward, and its down is the autopilot's.
    assert np.allclose(rig.body_from_camera[:3], [[0, 0, 1, 0.1], [1, 0, 0, 0], [0, 1, 0, -0.2]])


@pytest.mark.parametrize(
    ("lens", "doubt"),
    [
        (Pinhole(640, 480, 438.783, 437.3, 305.6, 243.7), "usb_cam's example"),
        (Pinhole(1280, 720, 1000, 750, 640, 360), "another aspect"),
        (Pinhole(1280, 720, 500, 500, 320, 240), "another size than 1280 x 720"),
        (Pinhole(752, 480, 458.7, 457.3, 367.2, 248.4), None),
    ],
)
def test_intrinsics_of_another_camera_or_size_are_doubted(lens, doubt):
    assert [doubt in warning for warning in lens_warnings(Camera(lens))] == ([True] if doubt else [])


@pytest.mark.parametrize(
    ("size", "how"), [((48, 64), "turned"), ((64, 36), "another aspect"), ((32, 24), "scaled or cropped")]
)
def test_an_image_of_another_size_is_told_how_it_differs(size, how):
    frame = Frame(0, np.zeros(size[::-1], np.uint8), bytes)
    with pytest.raises(InputError, match=f"calibrated at 64 x 48.*{how}"):
        check_image_size(frame, Camera(Pinhole(64, 48, 50, 50, 32, 24)))


@pytest.mark.parametrize(
    ("calibration", "imu_frame", "cause"),
    [
        (Calibration([]), None, "no camera_info, and no file"),
        (published(camera_info(k=[0] * 9, model="", d=[])), None, "all zero"),
        (published(camera_info(d=[np.nan] * 5)), None, "do not describe"),
        (
            published(camera_info(model="double_sphere")),
            None,
            "'double_sphere' in camera_info is not supported",
        ),
        (published(camera_info()), "imu", "from 'imu' to 'optical'"),
        (published(camera_info()), "optical", "both name their frame 'optical'"),
        (
            published(camera_info(), transform("base", "imu")),
            "imu",
            "first to base, and the second to nothing",
        ),
        (published(camera_info(), transform("imu", "optical", (80, 0, 0, 0, 0, 0, 1))), "imu", "80 m from"),
        (published(camera_info(binning=99)), None, "leaves no pixel"),
        (published(camera_info(model="", d=[0.1] * 4)), None, "four terms fit two"),
        (
            published(camera_info(), transform("a", "optical"), transform("optical", "a")),
            "imu",
            "no transform",
        ),
        (published(camera_info(), transform("imu", "optical", [0] * 7)), "imu", "not rigid"),
    ],
)
def test_unusable_messages_are_refused(calibration, imu_frame, cause):
    with pytest.raises(InputError, match=cause):
        calibration.rig("optical", imu_frame)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[70, 71, 32, 24]", "[0, 0, 0, 0]", "all zero"),
        ("[70, 71, 32, 24]", "[700, 710, 320, 240]", "64 x 48"),
        ("[70, 71, 32, 24]", "[70,5, 71, 32, 24]", "Give 4 numbers"),
        ("[70, 71, 32, 24]", "[70, 71", "not valid YAML"),
        ("pinhole", "omni", "'omni' in .* is not supported"),
        ("equidistant", "fov", "'fov' in .* is not supported"),
        ("equidistant", "none", "do not fit"),
        ("0.04]", "0.04, 0.05]", "do not fit"),
        ("resolution", "size", "has no resolution"),
        ("[1, 0, 0, 0.3]", "[2, 0, 0, 0.3]", "not a rigid"),
        ("[1, 0, 0, 0.3]", "[-1, 0, 0, 0.3]", "not a rigid"),
        ("[0, 0, 0, 1]", "[0.1, 0.2, 0.3, 1]", "not a rigid"),
        ("  rostopic", f"  T_imu_cam: {CAMERA_FROM_IMU.tolist()}\n  rostopic", "not the inverse"),
        ("T_cam_imu", "T_cn_cnm1", "no transform between"),
        (
            "equidistant\n  distortion_coeffs: [0.01, 0.02",
            "radtan\n  distortion_coeffs: [0,1, 0,2, 0,3",
            "p2 2",
        ),
        ("[70, 71, 32, 24]", "[1e300, 71, 32, 24]", "do not describe"),
        ("[64, 48]", "[64000, 48000]", "limit"),
        ("0.02\n", "0.02\n  intrinsics: [60, 61, 32, 24]\n", "line 14.*another value"),
        ("cam0", "target", "no calibration file"),
    ],
)
def test_unusable_files_are_refused(files, old, new, cause):
    with pytest.raises(InputError, match=cause):
        Calibration(files(KALIBR.replace(old, new))).rig("", "")
