"""Calibration files as their programs write them, and files that are none."""

import io
import itertools
import tarfile
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cairn_core.calibration import Calibration, calibrated_topics
from cairn_core.calibration_texts import read_texts
from cairn_core.camera import Camera, Pinhole
from cairn_core.errors import InputError
from cairn_core.rig import ImuNoise
from recording_makers import EUROC_CAMERA, EUROC_IMU, KALIBR, OST, write

LENS = Camera(Pinhole(64, 48, 60, 61, 30, 22), "radtan", (-0.1, 0.02, 1e-5, 0, 0.003))
IMU_FROM_CAMERA = np.array([[0, 0, 1, 0.1], [-1, 0, 0, 0.2], [0, -1, 0, 0.3], [0, 0, 0, 1]])
OST_TXT = (
    "# oST version 5.0 parameters\n\n\n[image]\n\nwidth\n64\n\nheight\n48\n\n[narrow_stereo]\n\n"
    "camera matrix\n60.000000 0.000000 30.000000\n0.000000 61.000000 22.000000\n0 0 1\n\n"
    "distortion\n-0.100000 0.020000 0.000010 0.000000 0.003000\n\nrectification\n1 0 0\n0 1 0\n0 0 1\n\n"
    "projection\n55 0 29 0\n0 56 21 0\n0 0 1 0\n"
)
ECHOED = (
    "header:\n  frame_id: camera\nheight: 48\nwidth: 64\ndistortion_model: plumb_bob\n"
    "d:\n- -0.1\n- 0.02\n- 1.0e-05\n- 0.0\n- 0.003\nk: [60, 0, 30, 0, 61, 22, 0, 0, 1]\n"
    "p: [55, 0, 29, 0, 0, 56, 21, 0, 0, 0, 1, 0]\n---\n"
)
VINS_FISHEYE = """%YAML:1.0
---
model_type: KANNALA_BRANDT
image_width: 64
image_height: 48
projection_parameters: {k2: 0.01, k3: 0.02, k4: 0.03, k5: 0.04, mu: 70, mv: 71, u0: 32, v0: 24}
"""
VINS_MONO = """%YAML:1.0
image_topic: "/cam0/image_raw"
model_type: PINHOLE
image_width: 64
image_height: 48
distortion_parameters: {k1: -0.1, k2: 0.02, p1: 1e-5, p2: 0, k3: 0.003}
projection_parameters: {fx: 60, fy: 61, cx: 30, cy: 22}
estimate_extrinsic: 0
extrinsicRotation: !!opencv-matrix {rows: 3, cols: 3, dt: d, data: [0, 0, 1, -1, 0, 0, 0, -1, 0]}
extrinsicTranslation: !!opencv-matrix {rows: 3, cols: 1, dt: d, data: [0.1, 0.2, 0.3]}
td: 0.01
rolling_shutter: 1
rolling_shutter_tr: 0.024
"""
KALIBR_IMUS = """imu0:
  T_i_b: [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
  accelerometer_noise_density: 0.01
  gyroscope_noise_density: 0.005
  rostopic: /imu0
  time_offset: 0.0
"""


def archive(path, **members):
    with tarfile.open(path, "w:gz") as packed:
        for name, text in members.items():
            member = tarfile.TarInfo(name.replace("_", "."))
            member.size = len(text)
            packed.addfile(member, io.BytesIO(text.encode()))
    return path


@pytest.mark.parametrize("text", [OST_TXT, OST_TXT.replace("\n", "\r\n"), ECHOED, None])
def test_ros_lenses_for_raw_and_rectified_images(tmp_path, text):
    if text:
        path = write(tmp_path / "lens", text)
    else:
        path = archive(
            tmp_path / "calibrationdata.tar.gz", left0_png="picture", ost_yaml=OST, ost_txt=OST_TXT
        )
    assert Calibration([path], "/image_raw").rig("", None).camera == LENS
    assert Calibration([path], "/rgb/rect/image").rig("", None).camera == Camera(
        Pinhole(64, 48, 55, 56, 29, 21)
    )


@pytest.mark.parametrize(
    "keys", [("camera_matrix", "distortion_coefficients"), ("cameraMatrix", "distCoeffs")]
)
def test_a_file_that_opencv_wrote(tmp_path, keys):
    storage = cv2.FileStorage(str(tmp_path / "lens.yml"), cv2.FILE_STORAGE_WRITE)
    values = 64, 48, LENS.pinhole.matrix, np.array(LENS.distortion)[:, None]
    for key, value in zip(("image_width", "image_height", *keys), values, strict=True):
        storage.write(key, value)
    storage.release()
    assert Calibration([tmp_path / "lens.yml"]).rig("", None).camera == LENS


def test_vins_mono_has_the_whole_rig_in_its_settings(tmp_path):
    rig = Calibration([write(tmp_path / "vins.yaml", VINS_MONO)], "/cam0/image_raw").rig("", "")
    assert (rig.camera.pinhole, rig.camera.distortion) == (LENS.pinhole, LENS.distortion)
    assert np.allclose(rig.body_from_camera, IMU_FROM_CAMERA)
    assert (rig.time_offset_s, rig.camera.readout_s) == pytest.approx((0.01, 0.024))
    with pytest.raises(InputError, match="no transform"):
        unknown = VINS_MONO.replace("extrinsic: 0", "extrinsic: 2")
        Calibration([write(tmp_path / "vins.yaml", unknown)]).rig("", "")


def test_vins_fusion_brings_the_lens_that_it_names_even_in_a_bag(tmp_path):
    write(tmp_path / "left.yaml", VINS_FISHEYE)
    settings = write(
        tmp_path / "config.yaml",
        'image0_topic: /left\nimage1_topic: /down\ncam0_calib: "left.yaml"\nbody_T_cam0: !!opencv-matrix\n'
        f"   rows: 4\n   cols: 4\n   data: {IMU_FROM_CAMERA.ravel().tolist()}\n",
    )
    carried = [each.text for each in read_texts([settings])]
    for calibration in (Calibration([settings], "/left"), Calibration([], "/left", carried)):
        rig = calibration.rig("", "")
        assert rig.camera == Camera(Pinhole(64, 48, 70, 71, 32, 24), "equidistant", (0.01, 0.02, 0.03, 0.04))
        assert np.allclose(rig.body_from_camera, IMU_FROM_CAMERA)
    with pytest.raises(InputError, match="second camera"):
        Calibration([settings], "/down")


def test_openvins_settings_lead_to_its_two_files(tmp_path):
    text = '%YAML:1.0\nrelative_config_imu: "imu.yaml"\nrelative_config_imucam: "chain.yaml"\n'
    settings, _ = write(tmp_path / "estimator_config.yaml", text), write(tmp_path / "imu.yaml", KALIBR_IMUS)
    with pytest.raises(InputError, match=r"an estimator's settings.*Cannot read .*chain.yaml"):
        Calibration([settings])
    write(tmp_path / "chain.yaml", KALIBR)
    rig = Calibration([settings]).rig("", "")
    assert (rig.camera.pinhole.fx, rig.time_offset_s, rig.imu_noise) == (70, 0.02, ImuNoise(0.005, 0.01))
    assert calibrated_topics([settings]) == ["/imu0", "/left/image_raw"]


def test_files_that_each_tell_a_part_combine_in_any_order(tmp_path):
    parts = OST, KALIBR_IMUS, f"T_imu_cam: {IMU_FROM_CAMERA.tolist()}", "timeshift_cam_imu: -0,015"
    paths = [write(tmp_path / f"{index}.yaml", text) for index, text in enumerate(parts)]
    for order in itertools.permutations(paths):
        rig = Calibration(order).rig("", "")
        assert (rig.camera, rig.imu_noise, rig.time_offset_s) == (LENS, ImuNoise(0.005, 0.01), -0.015)
        assert np.allclose(rig.body_from_camera, IMU_FROM_CAMERA)


def test_a_later_lens_replaces_one_that_is_not_supported(tmp_path):
    paths = (
        write(tmp_path / "omni.yaml", KALIBR.replace("pinhole", "omni")),
        write(tmp_path / "ost.yaml", OST),
    )
    rig = Calibration(paths).rig("", "")
    assert (rig.camera, rig.time_offset_s) == (LENS, 0.02)


def test_a_line_added_at_the_end_of_a_chain_counts(tmp_path):
    path = write(tmp_path / "chain.yaml", KALIBR + "timeshift_cam_imu: 0.15\n")
    assert Calibration([path]).rig("", "").time_offset_s == 0.15


def test_a_file_of_the_cameras_twin_is_refused_and_one_of_a_renamed_topic_is_not(tmp_path):
    path = write(tmp_path / "chain.yaml", KALIBR)
    for topic in ("/right/image_raw", "/left/image_rect"):
        with pytest.raises(InputError, match=f"calibration of /left/image_raw, but .* {topic}"):
            Calibration([path], topic)
    for topic in ("/left/image_raw/compressed", "/left/image_mono", "/camera/image_raw", "cam0"):
        assert Calibration([path], topic).rig("", None).camera.pinhole.fx == 70


ALIASES = "l0: &l0 [1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"l{level}: &l{level} [{', '.join([f'*l{level - 1}'] * 8)}]\n" for level in range(1, 20)
)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (VINS_FISHEYE.replace("KANNALA_BRANDT", "MEI"), "'mei' in .* is not supported"),
        (KALIBR.replace("pinhole", "ds"), "'ds' in .* is not supported"),
        (KALIBR.replace("pinhole", "eucm"), "'eucm' in .* is not supported"),
        (OST_TXT * 2, "stereo pair"),
        ("target_type: aprilgrid\ntagCols: 6\n", "no calibration file"),
        ("Calibration results\n====\nT_ci:  (imu0 to cam0): \n[[ 1 0 0 0]\n", "no calibration file"),
        (b"\x89MCAP0\r\n", "not UTF-8 text"),
        (KALIBR.encode("utf-16"), "save it as UTF-8"),
        (b"#ROSBAG V2.0\n" + bytes(10**6), "over 1 MB"),
        (ALIASES + "intrinsics: *l19\n", "aliases"),
        ("a: &a " + "x" * 10**4 + "\nintrinsics: [" + "*a, " * 1000 + "]", "aliases"),
        ("intrinsics: &a [*a]", "nested without end"),
        ("intrinsics: " + "[" * 5000, "nested without end"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_what_is_no_usable_calibration_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        Calibration([write(tmp_path / "file", content)])


def test_other_archives_are_refused(tmp_path):
    whole = archive(tmp_path / "whole.tgz", left0_png="picture", ost_yaml=OST).read_bytes()
    for path, cause in {
        archive(tmp_path / "stereo.tgz", left0_png="", right0_png=""): "left.yaml or right.yaml",
        archive(tmp_path / "bag.tgz", bag_mcap="", ost_yaml=OST): "not camera_calibration's archive",
        write(tmp_path / "cut.tgz", whole[: len(whole) // 2]): "damaged",
        tmp_path / "missing.tgz": "No such file",
    }.items():
        with pytest.raises(InputError, match=cause):
            Calibration([path])


@given(
    text=st.sampled_from([KALIBR, OST, OST_TXT, VINS_MONO, EUROC_CAMERA + EUROC_IMU.partition("1]}\n")[2]]),
    share=st.floats(0, 1),
    junk=st.text("019.,-e:[]{}&*!\"' #\t\n\0", max_size=6),
    cut=st.integers(0, 12),
)
def test_a_spoilt_file_gives_a_sound_rig_or_one_message(text, share, junk, cut):
    at = int(share * len(text))
    with suppress(InputError):
        lens = Calibration([], "", [text[:at] + junk + text[at + cut :]]).rig("", None).camera.pinhole
        assert lens.fx > 0 and lens.fy > 0 and 0 < lens.cx < lens.width and 0 < lens.cy < lens.height
