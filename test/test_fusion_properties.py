"""What must hold of fusion on any flight: random cameras before random walls with a box on them."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from cairn_core.camera import Pinhole
from cairn_core.geometry import invert, make_pose
from cairn_core.records import DepthFrame, Key, KeyframePoses
from cairn_core.surfels import join, moved
from cairn_fusion.fusion import Fusion
from cairn_fusion.settings import FusionSettings

VIEW = Pinhole(40, 30, 50.0, 50.0, 19.5, 14.5)
RAYS = VIEW.rays(np.arange(VIEW.height)[:, None], np.arange(VIEW.width))
seeds = st.integers(0, 2**32 - 1)


class Flight(NamedTuple):
    cameras: np.ndarray
    frames: list[DepthFrame]


def random_pose(rng, turn_rad, shift_m):
    return make_pose(Rotation.from_rotvec(rng.normal(0, turn_rad, 3)).as_matrix(), rng.normal(0, shift_m, 3))


def fly(seed, count=6, noise=1.0, hover=False):
    rng = np.random.default_rng(seed)
    wall_m, box, share = rng.uniform(2, 40), rng.uniform(0.7, 0.95), rng.uniform(0.001, 0.004)
    cameras = np.array([random_pose(rng, 0.1, 0.08 * wall_m) for _ in range(count)])
    cameras = cameras[[0] * count] if hover else cameras
    frames = []
    for index, camera in enumerate(cameras):
        rays, eye_m = RAYS @ camera[:3, :3].T, camera[:3, 3]
        on_box, on_wall = ((z_m - eye_m[2]) / rays[..., 2] for z_m in (box * wall_m, wall_m))
        hit = np.abs(eye_m + on_box[..., None] * rays)[..., :2].max(axis=2) < 0.1 * wall_m
        depth_m = np.where(hit, on_box, on_wall) * rng.normal(1, noise * share, hit.shape)
        depth_m[:4, :9] = 0
        rgb = rng.integers(100, 120, (*hit.shape, 3), np.uint8)
        images = depth_m.astype(np.float32), (share * depth_m).astype(np.float32), rgb
        frames.append(DepthFrame(Key(1, 0, index), 0, VIEW, *images))
    return Flight(cameras, frames)


def table(cameras, revision=0):
    return KeyframePoses(1, revision, np.zeros(len(cameras), np.int32), cameras)


def fused(cameras, frames):
    fusion = Fusion(FusionSettings())
    fusion.set_poses(table(cameras))
    for frame in frames:
        fusion.integrate(frame)
    return fusion


def in_map(fusion, cameras):
    """Every surfel, shown or not."""
    return join(moved(cameras[submap.key.keyframe], submap.surfels) for submap in fusion.submaps())


def contents(submaps):
    return {submap.key.keyframe: submap.surfels.tobytes() for submap in submaps}


@given(seeds, st.booleans())
def test_the_same_depth_again_adds_no_surfel_and_moves_none(seed, sensed):
    cameras, frames = fly(seed, hover=True)
    again = [dataclasses.replace(frames[0], key=frame.key, sensed=sensed) for frame in frames]
    once, often = (in_map(fused(cameras, some), cameras) for some in (again[:1], again))
    assert 0.9 * frames[0].depth_m.size < len(often) == len(once)
    np.testing.assert_allclose(often["position_m"], once["position_m"], atol=1e-3)


@given(seeds, st.lists(st.floats(0.3, 3.0), min_size=6, max_size=6))
def test_agreeing_evidence_never_widens_a_sigma_nor_beats_the_best_frame_by_much(seed, doubts):
    cameras, frames = fly(seed, noise=0.0, hover=True)
    fusion, sigmas_m = fused(cameras, []), []
    for frame, doubt in zip(frames, doubts, strict=True):
        fusion.integrate(dataclasses.replace(frame, sigma_m=frame.sigma_m * np.float32(doubt)))
        sigmas_m.append(in_map(fusion, cameras)["sigma_m"])
    assert (np.diff(sigmas_m, axis=0) <= 0).all()
    best_m = sigmas_m[0] * min(doubts) / doubts[0]
    assert (0.3 * best_m < sigmas_m[-1]).all() and (sigmas_m[-1] < 1.001 * best_m).all()


@given(seeds)
def test_normals_stay_unit_and_face_a_camera(seed):
    cameras, frames = fly(seed)
    surfels = in_map(fused(cameras, frames), cameras)
    assert (surfels["views"] > 2).sum() > 200
    np.testing.assert_allclose(np.linalg.norm(surfels["normal"], axis=1), 1, atol=1e-5)
    towards_m = cameras[:, None, :3, 3] - surfels["position_m"]
    assert ((towards_m * surfels["normal"]).sum(axis=2).max(axis=0) > 0).all()


@given(seeds, st.integers(0, 6))
def test_moving_all_poses_rigidly_at_any_moment_moves_the_map_rigidly(seed, fused_before):
    (cameras, frames), move = fly(seed), random_pose(np.random.default_rng(seed), 2.0, 100.0)
    fusion = fused(cameras, frames[:fused_before])
    fusion.set_poses(dataclasses.replace(table(move @ cameras, 1), closed=True))
    for frame in frames[fused_before:]:
        fusion.integrate(frame)
    still = in_map(fused(cameras, frames), cameras)["position_m"]
    back = moved(invert(move), in_map(fusion, move @ cameras))["position_m"]
    # Rounding may tip a surfel on the edge of a gate or of a pixel.
    assert len(back) == pytest.approx(len(still), rel=0.002)
    assert np.mean(KDTree(still).query(back)[0] < 1e-3) > 0.998


@given(seeds, st.integers(0, 5))
def test_late_and_repeated_frames_of_keyframes_that_have_moved_give_the_same_map(seed, lag):
    (cameras, frames), rng = fly(seed), np.random.default_rng(seed)
    fusion = Fusion(FusionSettings())
    for step in range(len(frames) + lag):
        rough = cameras[: step + 1].copy()
        for index in range(max(step - lag + 1, 0), len(rough)):  # those whose frames are still to come
            rough[index] = rough[index] @ random_pose(rng, 0.05, 0.5)
        fusion.set_poses(table(rough, step))
        for frame in frames[: max(step - lag + 1, 0)]:
            fusion.integrate(frame)
    assert contents(fusion.submaps()) == contents(fused(cameras, frames).submaps())


@given(seeds)
def test_updates_add_up_to_the_map_through_guesses_and_loop_closures(seed):
    (cameras, frames), rng = fly(seed, count=8), np.random.default_rng(seed)
    fusion, follower = Fusion(FusionSettings()), {}
    for index, frame in enumerate(frames):
        bent = cameras @ [random_pose(rng, 0.003, 0.03) for _ in cameras]
        fusion.set_poses(table(bent, index))
        fusion.integrate(dataclasses.replace(frame, inferred=rng.random() < 0.3))
        update = fusion.take_update()
        follower = {k: v for k, v in follower.items() if k not in update.removed} | contents(update.changed)
        assert follower == contents(fusion.submaps())


@pytest.mark.parametrize("kind", [{}, {"inferred": True}, {"sensed": True}])
@given(
    seed=seeds,
    hover=st.booleans(),
    rubbish=st.dictionaries(st.sampled_from(["depth_m", "sigma_m"]), arrays(np.float32, (6, 8)), min_size=1),
    side_px=st.sampled_from([1, 5]),
)
def test_no_depth_or_sigma_makes_a_surfel_that_is_not_finite(kind, seed, hover, rubbish, side_px):
    cameras, frames = fly(seed, count=4, hover=hover)
    for index in (0, 2, 3):
        frames[index] = dataclasses.replace(frames[index], **kind)
        for name, values in rubbish.items():
            blocks = values.repeat(side_px, axis=0).repeat(side_px, axis=1)
            getattr(frames[index], name)[-6 * side_px :, -8 * side_px :] = blocks
    fusion = fused(cameras, frames)
    surfels, model = in_map(fusion, cameras), fusion.model_view(frames[0].key, VIEW)
    assert all(np.isfinite(surfels[name]).all() for name in surfels.dtype.names)
    assert (surfels["sigma_m"] > 0).all() and (surfels["radius_m"] > 0).all()
    np.testing.assert_allclose(np.linalg.norm(surfels["normal"], axis=1), 1, atol=1e-5)
    assert all(np.isfinite(image).all() for image in (model.depth_m, model.sigma_m, model.normal))
