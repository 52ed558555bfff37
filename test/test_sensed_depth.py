"""A depth camera's image on its way to fusion, on planes whose depth is known in closed form."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from cairn_core import masks
from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import invert
from cairn_core.records import OBSERVATION, Key, Keyframe, KeyframePoses
from cairn_core.sensed_depth import measure_noise, moved, pack, sense, unpack
from cairn_core.surfels import gather
from cairn_depth.depth import Depth
from cairn_depth.sensor import is_sensed, overlaid, sensor_frame
from cairn_depth.settings import DepthSettings
from cairn_fusion.fusion import Fusion
from cairn_fusion.settings import FusionSettings
from cairn_tracking.changes import nudged

LENS = Pinhole(160, 120, 130.0, 131.0, 80.2, 59.1)
PLANE = np.array([0.1, -0.15, 0.4, -1.0])
PHOTO = cv2.imencode(".png", np.full((120, 160, 3), 90, np.uint8))[1].tobytes()


def depth_of(plane, camera):
    pixels = np.indices((120, 160))[::-1].reshape(2, -1).T
    rays = np.c_[camera.unproject(pixels), np.ones(len(pixels))]
    return (-plane[3] / (rays @ plane[:3])).reshape(120, 160).astype(np.float32)


def keyframe_of(depth_m, **others):
    keyframe = Keyframe(Key(0, 0, 0), 0, Camera(LENS), PHOTO, np.empty(0, OBSERVATION), depth=pack(depth_m))
    return replace(keyframe, **others)


def test_the_lens_is_taken_out():
    camera = Camera(LENS, distortion=(-0.2, 0.05, 0.002, 0.0))
    found_m = sense(depth_of(PLANE, camera), camera, b"").depth_m
    np.testing.assert_allclose(found_m, depth_of(PLANE, Camera(LENS)), atol=3e-4)


def test_a_late_image_is_moved_to_where_the_photo_was_taken():
    depth_from_photo = nudged(np.eye(4), np.array([0.01, -0.02, 0.015, 0.01, 0.005, -0.01]))
    late_m = depth_of(PLANE @ invert(depth_from_photo), Camera(LENS))
    found_m, true_m = moved(late_m, Camera(LENS), depth_from_photo), depth_of(PLANE, Camera(LENS))
    assert np.abs(late_m - true_m).mean() > 0.005
    np.testing.assert_allclose(found_m[8:-8, 8:-8], true_m[8:-8, 8:-8], atol=2e-4)


@pytest.mark.parametrize("noise_per_m", [1e-4, 2e-3])
def test_the_noise_is_measured_past_edges_and_holes(noise_per_m):
    rng, inverse = np.random.default_rng(0), 1 / depth_of(PLANE, Camera(LENS))
    inverse[30:60, 40:90] += 0.3
    depth_m = 1 / rng.normal(inverse, noise_per_m) * (rng.random(inverse.shape) > 0.1)
    assert measure_noise(depth_m) == pytest.approx(noise_per_m, rel=0.15)
    assert measure_noise(0 * depth_m) == 0


def test_storing_keeps_holes_and_loses_little():
    depth_m = np.array([[0.0, 0.3, 2.0, 60.0]], np.float32)
    np.testing.assert_allclose(unpack(pack(depth_m)), depth_m, rtol=1e-4)


def test_flying_pixels_and_the_airframe_are_left_out():
    depth_m, hidden = np.full((120, 160), 3.0, np.float32), np.zeros((120, 160), bool)
    depth_m[:, :50], depth_m[:, 50], hidden[100:] = 1.0, 2.0, True
    frame = sensor_frame(keyframe_of(depth_m, mask=masks.pack(hidden)), DepthSettings().max_pixels)
    depth_m[:, 50] = 0
    np.testing.assert_allclose(frame.depth_m[:99], depth_m[:99], rtol=1e-4)
    assert not frame.depth_m[100:].any()
    assert not frame.rgb[100:].any()


def test_one_keyframe_is_passed_on_at_once_and_makes_a_map():
    poses, depth, fusion = (
        KeyframePoses(0, 1, np.zeros(1, np.int32), np.eye(4)[None]),
        Depth(DepthSettings()),
        Fusion(FusionSettings()),
    )
    depth.set_poses(poses)
    fusion.set_poses(poses)
    (frame,) = depth.add(keyframe_of(depth_of(PLANE, Camera(LENS))))
    fusion.integrate(frame)
    surfels = gather(fusion.submaps(), poses, 0)
    points_m = surfels["position_m"]
    assert (surfels["normal"] @ PLANE[:3]).max() < -0.99 * np.linalg.norm(PLANE[:3])  # on the border too
    assert len(points_m) == 160 * 120
    np.testing.assert_allclose(points_m @ PLANE[:3], 1, atol=2e-4)


def test_stereo_is_for_the_texture_beyond_the_sensors_range():
    depth_m, seen = np.full((120, 160), 3.0, np.float32), np.zeros(16, OBSERVATION)
    seen["pixel"][:, 0] = 10 * np.arange(16)
    whole = keyframe_of(depth_m, observations=seen)
    depth_m[:, 40:] = 0
    part = keyframe_of(depth_m, observations=seen)
    assert (is_sensed(whole), is_sensed(part)) == (True, False)
    stereo = replace(sensor_frame(whole, 10**6), depth_m=np.full_like(depth_m, 9.0))
    np.testing.assert_allclose(overlaid(stereo, part).depth_m, np.where(depth_m > 0, 3, 9), rtol=1e-4)
