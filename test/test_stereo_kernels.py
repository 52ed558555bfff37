"""Stereo's kernels against plain numpy."""

import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from cairn_core.camera import Pinhole
from cairn_core.geometry import make_pose, transform_points
from cairn_depth import aggregation, gates, matching, residuals, sampling, smoothing
from cairn_depth.parallax import Neighbour, plane_image
from cairn_depth.photo import Photo
from cairn_depth.refinement import Refined
from cairn_depth.residuals import Comparison, Reference
from cairn_depth.returns import bridge_returns
from cairn_depth.search import Estimate

VIEW = Pinhole(32, 24, 30.0, 31.0, 15.2, 11.7)
SHAPE = VIEW.height, VIEW.width
LABELS = 12
PLANE = np.array([0.02, -0.01, 0.25])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def ragged(rng):
    """Each pixel's first label, the volume's starts, and a dense mask of the labels in it."""
    low, runs = rng.integers(0, 6, SHAPE, np.int32), rng.integers(1, 7, SHAPE)
    labels = np.arange(LABELS) - low[..., None]
    return low, np.append(0, runs.cumsum()).astype(np.uint32), (labels >= 0) & (labels < runs[..., None])


def photo_of(grey):
    return Photo([VIEW], [grey], np.empty(0))


def seen_from(pose, inverse_depth):
    """The x and y at which a second camera sees each pixel, by way of its point in space."""
    v, u = np.indices(SHAPE)
    rays = np.stack([u, v, np.ones(SHAPE)], -1) @ np.linalg.inv(VIEW.matrix).T
    pixels = transform_points(pose, rays / inverse_depth[..., None]) @ VIEW.matrix.T
    return np.moveaxis(pixels[..., :2] / pixels[..., 2:], -1, 0).astype(np.float32, order="C")


def test_census_matches_sliding_windows(rng):
    grey = rng.integers(1, 256, SHAPE, np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view(grey, (5, 5)).reshape(20, 28, 25).astype(int)
    darker = np.delete(windows, 12, 2) < windows[..., 12:13]
    expected = np.pad(darker @ 2 ** np.arange(23, -1, -1) + (windows[..., 12] << 24), 2)
    np.testing.assert_array_equal(matching.census(grey), expected)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_costs_match_a_dense_volume(rng, count):
    low, starts, inside = ragged(rng)
    own, codes = (rng.integers(0, 40 << 24, shape, np.uint32) for shape in (SHAPE, (count, 100)))
    columns, rows = (rng.integers(0, 50, (count, side, LABELS), np.uint32) for side in SHAPE[::-1])
    ours = own[..., None].astype(int)
    theirs = np.array([codes[i][rows[i][:, None] + columns[i]] for i in range(count)], int)
    each = sum((ours ^ theirs) >> bit & 1 for bit in range(24))
    each += np.minimum(np.abs((ours >> 24) - (theirs >> 24)) // 4, 6)
    each = np.sort(np.where(np.minimum(ours, theirs) >> 24, each, matching.UNSEEN_COST), axis=0)
    expected = each[0] + each[min(1, count - 1)] + 2 * each.sum(0) // count
    np.testing.assert_array_equal(matching.costs(own, codes, columns, rows, low, starts), expected[inside])


def test_aggregation_and_winners_match_dense_dynamic_programming(rng):
    def path(costs, grey):
        out, gaps = costs.copy(), np.abs(np.arange(LABELS) - np.arange(LABELS)[:, None])
        for i in range(1, len(out)):
            jump = aggregation.JUMP_PENALTY * 12 // (12 + np.abs(grey[i] - grey[i - 1]))
            jump = np.maximum(jump, 2 * aggregation.STEP_PENALTY)[:, None, None]
            penalty = np.where(gaps < 2, gaps * aggregation.STEP_PENALTY, jump)
            out[i] += (out[i - 1][:, None] + penalty).min(2) - out[i - 1].min(1, keepdims=True)
        return out

    low, starts, inside = ragged(rng)
    volume, grey = rng.integers(0, 120, starts[-1], np.uint8), rng.integers(0, 60, SHAPE, np.uint8)
    dense = np.full(inside.shape, np.inf)
    dense[inside] = volume
    expected = sum(np.rot90(path(np.rot90(dense, k), np.rot90(grey.astype(int), k)), -k) for k in range(4))
    total = aggregation.aggregate(volume, low, starts, grey)
    np.testing.assert_array_equal(total, expected[inside])

    labels, costs = aggregation.winners(total, volume, low, starts)
    for pixel in np.ndindex(SHAPE):
        best = expected[pixel].argmin()
        three = np.pad(expected[pixel], 1, constant_values=np.inf)[best : best + 3]
        a, b, _ = np.polyfit([-1, 0, 1], three, 2) if np.isfinite(three).all() else (1, 0, 0)
        assert labels[pixel] == pytest.approx(best - b / (2 * a), abs=1e-4)
        assert costs[pixel] == dense[pixel][best]


@pytest.mark.parametrize("move_m", [(0.3, 0.1, 0.0), (0.1, 0.0, -0.6)], ids=["sideways", "forward"])
def test_normal_equations_match_projection_through_space(move_m):
    v, u = np.indices(SHAPE)
    theirs = (120 + 4 * (u - 16) + 3 * (v - 12)).astype(np.uint8)
    pose = make_pose(Rotation.from_rotvec([0.01, -0.03, 0.05]).as_matrix(), np.array(move_m))

    def warped(label):
        where = seen_from(pose, plane_image(PLANE, VIEW) + 0.1 * label)
        return 120 + 4 * (where[0] - 16) + 3 * (where[1] - 12)

    reference = Reference(photo_of(np.rint(warped(0.5)).astype(np.uint8)))
    comparison = Comparison(reference, Neighbour(photo_of(theirs), pose), PLANE, 0.1)
    for _ in range(2):  # the first round settles the gain
        information, pull = np.zeros((2, 12, 16), np.float32)
        comparison.add_equations(np.full((12, 16), 0.5, np.float32), information, pull)

    middle = np.s_[4:-4, 5:-5]
    slope = (warped(0.51) - warped(0.49)) / 0.02
    expected = (slope**2).reshape(12, 2, 16, 2).sum((1, 3))[middle] / residuals._NOISE
    assert information[middle].sum() == pytest.approx(expected.sum(), rel=0.15)
    assert abs(pull[middle].sum() / information[middle].sum()) < 0.03
    assert comparison.likeness()[middle].min() > 0.98


def test_sums_match_remapping_and_know_what_is_unseen(rng):
    theirs, ours = rng.integers(1, 256, SHAPE, np.uint8), rng.uniform(1, 255, (3, *SHAPE)).astype(np.float32)
    theirs[10, 12] = 0
    labels = rng.uniform(-2, 2, (12, 16)).astype(np.float32)
    h, e = np.float32([[1, 0.02, 1.3], [-0.03, 1, -0.8], [1e-3, 0, 1]]), np.float32([1.0, 0.4, 0.01])
    sums = np.empty((sampling.SUMS, 12, 16), np.float32)
    sampling.compare(sampling.by_cell(ours), sampling.taps_of(theirs), np.float32(0.9), labels, h, e, sums)

    (v, u), fine = np.indices(SHAPE), labels.repeat(2, 0).repeat(2, 1)
    x, y, w = np.moveaxis((np.stack([u, v, np.ones(SHAPE)], -1) + fine[..., None] * e) @ h.T, -1, 0)
    r = (
        0.9 * map_coordinates(np.where(theirs, theirs, np.nan), [y / w, x / w], order=1, cval=np.nan)
        - ours[0]
    )
    along = e[:2, None, None] - (np.array([u, v]) // 2 * 2 + 0.5) * e[2]
    g = (ours[1:] * along).sum(axis=0) / (1 + fine * e[2])
    expected = np.reshape([r, r * r, g, g * g, g * r, ours[0] * r], (6, 12, 2, 16, 2)).mean((2, 4))
    seen = np.isfinite(expected[0])
    np.testing.assert_allclose(sums[:6, seen], expected[:, seen], rtol=1e-3, atol=0.5)
    assert 20 < np.count_nonzero(~seen) < 80
    assert (sums[sampling.R_R, ~seen] >= 2500).all()


def test_relaxing_approaches_the_solution_of_its_linear_system(rng):
    labels = (rng.normal(0, 0.1, (8, 9)) + 3 * (np.arange(9) > 4)).astype(np.float32)
    information = rng.uniform(20, 60, labels.shape).astype(np.float32)
    pull = (information * rng.uniform(-0.3, 0.3, labels.shape)).astype(np.float32)
    unit = np.eye(labels.size).reshape(*labels.shape, -1)
    differences = np.vstack([np.diff(unit, axis=axis).reshape(-1, labels.size) for axis in (0, 1)])
    springs = smoothing._SMOOTHNESS / (1 + (differences @ labels.ravel() / smoothing._EDGE) ** 2) ** 2
    system = np.diag(information.ravel()) + differences.T * springs @ differences
    expected = np.linalg.solve(system, (information * labels + pull).ravel())
    np.testing.assert_allclose(
        smoothing.relax(labels, information, information * labels + pull).ravel(), expected, atol=0.015
    )


def test_flood_stops_at_an_edge_or_at_its_reach():
    rgb, mask = np.zeros((*SHAPE, 3), np.uint8), np.zeros(SHAPE, np.uint8)
    rgb[:, 12], mask[5:8, 5:10] = (0, 30, 0), 1
    expected = cv2.dilate(mask, cv2.getStructuringElement(cv2.MORPH_CROSS, (9, 9)))
    expected[:, 12:] = 0
    np.testing.assert_array_equal(gates.flood(mask, rgb, 4, 20), expected)


def test_only_the_cell_between_two_surfaces_is_flying():
    depth_m = np.tile(np.array([4, 4.05, 4.1, 5, 6, 6, 9, 9], np.float32), (3, 1))
    assert np.flatnonzero(gates.flying(1 / depth_m, 250.0)[1]).tolist() == [3]


def test_depth_far_behind_a_window_goes_but_a_porch_and_the_background_stay():
    depth_m = np.full((60, 80), 8.0, np.float32)
    window, cut_window, porch, background = (
        np.s_[10:22, 10:20],
        np.s_[:9, 30:40],
        np.s_[35:55, 10:30],
        np.s_[:, 65:],
    )
    depth_m[window] = depth_m[cut_window] = depth_m[background] = 24.0
    depth_m[porch] = 13.0
    expected = np.zeros(depth_m.shape, bool)
    expected[window] = expected[cut_window] = True
    wall, keep = np.full_like(depth_m, 1 / 8), np.ones_like(expected)
    np.testing.assert_array_equal(gates.behind_panes(1 / depth_m, keep, wall), expected)
    assert not gates.behind_panes(1 / depth_m, keep, wall * 2).any()  # that plane is no wall


@pytest.mark.parametrize("face", ["unmatched", "too wide", "matched as wall", "turned away"])
def test_a_plain_band_is_a_soffit_only_if_its_width_says_so(face):
    view, step = Pinhole(40, 120, 100.0, 100.0, 19.5, 9.5 if face == "turned away" else 109.5), 0.005
    rows = np.indices((120, 40))[0]
    # A ledge 1 m proud of a wall 8 m away; row 29.5 is its edge, and row 39.5 where it meets the wall.
    true = np.clip((109.5 - rows) / 80 / 7, 1 / 8, 1 / 7)
    band = (rows > 29) & (rows < (48 if face == "too wide" else 40))
    labels = np.where(rows < 30, (1 / 7 - 1 / 8) / step, 0).astype(np.float32)
    refined = Refined(labels, np.full_like(labels, 30), labels, labels, 0.0)
    known = ~band | (face == "matched as wall")
    estimate = Estimate(np.array([0, 0, 1 / 8]), labels * step, step, known)
    found = bridge_returns(refined, known, estimate, np.where(band, 60, 150).astype(np.uint8), view)
    np.testing.assert_array_equal(np.isfinite(found), band & (face == "unmatched"))
    if face == "unmatched":
        np.testing.assert_allclose(1 / (1 / 8 + step * found[band]), 1 / true[band], atol=0.04)
