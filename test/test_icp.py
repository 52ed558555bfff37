"""ICP on scenes of a few planes, whose depth is known in closed form."""

import numpy as np
import pytest

from cairn_core.camera import Pinhole
from cairn_core.geometry import make_pose
from cairn_core.records import NO_VIEW, DepthFrame, Key, ModelView
from cairn_tracking.changes import misfit, nudged
from cairn_tracking.icp import align, points_of

VIEW, KEY, SIGMA_M = Pinhole(120, 90, 90.0, 90.0, 59.5, 44.5), Key(0, 0, 0), 0.01
WALL = [((0.0, 0.0, -1.0), 5.0)]  # each plane's normal, and the origin's distance from it
ROOM = [*WALL, ((-1.0, 0.0, 0.0), 1.5), ((0.0, -1.0, 0.0), 1.2)]
TRUE = nudged(np.eye(4), np.array([0.02, 0.08, -0.03, -0.4, 0.1, 0.3]))
WRONG = np.array([0.01, -0.015, 0.01, 0.08, -0.06, 0.1])
LOOSE = np.diag([0.03] * 3 + [0.2] * 3) ** 2


def look(planes, world_from_camera):
    """Depth, and normals in the world."""
    rows, columns = np.mgrid[: VIEW.height, : VIEW.width]
    rays = np.dstack([(columns - VIEW.cx) / VIEW.fx, (rows - VIEW.cy) / VIEW.fy, np.ones(rows.shape)])
    normals, distances_m = map(np.array, zip(*planes, strict=True))
    closing = np.maximum(-rays @ world_from_camera[:3, :3].T @ normals.T, 1e-9)
    hits_m = (distances_m + normals @ world_from_camera[:3, 3]) / closing
    return hits_m.min(axis=2).astype(np.float32), normals[hits_m.argmin(axis=2)].astype(np.float32)


def model_of(planes):
    depth_m, normal = look(planes, np.eye(4))
    return points_of(ModelView(KEY, VIEW, depth_m, np.full_like(depth_m, SIGMA_M), normal))


def frame_of(planes, world_from_camera=TRUE, seed=0):
    depth_m = look(planes, world_from_camera)[0]
    depth_m += np.random.default_rng(seed).normal(0, SIGMA_M, depth_m.shape)
    return DepthFrame(KEY, 0, VIEW, depth_m, np.full_like(depth_m, SIGMA_M), np.zeros((*depth_m.shape, 3)))


def test_a_corner_fixes_the_whole_pose_though_something_stands_in_it():
    frame = frame_of(ROOM)
    frame.depth_m[10:40, 10:40] -= 0.5
    frame.depth_m[50:60] = 0
    aligned = align(frame, model_of(ROOM), nudged(TRUE, WRONG), LOOSE)
    np.testing.assert_allclose(misfit(TRUE, aligned.model_from_frame), 0, atol=0.003)
    assert aligned.overlap > 0.5
    assert 0.8 < aligned.agreeing < 0.97


@pytest.mark.parametrize("noisy", [False, True])
def test_a_flat_wall_fixes_three_directions_and_leaves_the_others_to_the_prior(noisy):
    """The normals of a noisy model seem to fix all six."""
    model = points_of(frame_of(WALL, np.eye(4), seed=1)) if noisy else model_of(WALL)
    aligned = align(frame_of(WALL, np.eye(4)), model, nudged(np.eye(4), WRONG), LOOSE)
    assert aligned.free == 3
    left = WRONG * [0, 0, 1, 1, 1, 0]
    np.testing.assert_allclose(misfit(np.eye(4), aligned.model_from_frame), left, atol=0.002)
    strengths = np.linalg.eigvalsh(aligned.information)
    assert strengths[2] < 1e-6 * strengths[3]


def test_the_information_is_that_of_the_distances_to_the_planes():
    frame, model, step = frame_of(ROOM, np.eye(4)), model_of(ROOM), 1e-6
    moves = (nudged(np.eye(4)[None], step * np.eye(6)) - np.eye(4))[:, :3] / step
    slopes = np.einsum("kij,nj,ni->nk", moves, np.c_[model[:, :3], np.ones(len(model))], model[:, 3:6])
    slopes /= np.sqrt(2 * SIGMA_M**2 + (0.003 * model[:, 2]) ** 2)[:, None]
    found, expected = align(frame, model_of(ROOM), np.eye(4), LOOSE).information, slopes.T @ slopes
    np.testing.assert_allclose(found / np.trace(found), expected / np.trace(expected), atol=0.02)


def test_another_shape_does_not_agree():
    assert align(frame_of(ROOM), model_of([((0.0, 0.0, -1.0), 6.0)]), TRUE, LOOSE / 100).agreeing < 0.1


@pytest.mark.parametrize("empty", [False, True])
def test_without_overlap_the_guess_stands(empty):
    nothing, guess = np.zeros((0, 0), np.float32), make_pose(np.eye(3), np.array([50.0, 0, 0]))
    model = (
        points_of(ModelView(KEY, NO_VIEW, nothing, nothing, np.zeros((0, 0, 3)))) if empty else model_of(WALL)
    )
    aligned = align(frame_of(WALL), model, guess, LOOSE)
    assert aligned.overlap == 0
    np.testing.assert_allclose(aligned.model_from_frame, guess, atol=1e-9)
