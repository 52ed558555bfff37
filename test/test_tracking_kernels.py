"""Tracking's kernels against slow and obvious oracles."""

import cv2
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from cairn_core.geometry import invert, make_pose, transform_points
from cairn_core.measurements import IMU
from cairn_tracking import flow, patches, short
from cairn_tracking.dead_reckoning import DeadReckoning
from cairn_tracking.inertial import GRAVITY, Delta
from cairn_tracking.legs import delta_from
from cairn_tracking.pnp import AnchorSet, locate
from cairn_tracking.reprojection import Anchors, Reprojection
from cairn_tracking.sightings import SIGHTING
from cairn_tracking.small import inverse
from cairn_tracking.state import VELOCITY, changed, make_state, pose_of, rotation_of

NOISE = np.array([2e-3, 2e-2, 1e-9, 1e-9])
MOUNT = make_pose(Rotation.from_rotvec([0.1, -0.05, 0.2]).as_matrix(), np.array([0.1, 0.02, -0.04]))
SIGMA = 1e-3


def turn_rate(t):
    return np.array([0.6 * np.sin(3 * t), 0.4 + 0 * t, -0.5 * np.cos(2 * t)]).T


def force(t):
    return np.array([np.sin(2 * t), 0.5 * t, 9.8 + np.cos(5 * t)]).T


def imu_table(times_s, gyro, accel):
    table = np.empty(len(times_s), IMU)
    table["stamp_ns"], table["gyro_rad_s"], table["accel_m_s2"] = np.rint(times_s * 1e9), gyro, accel
    return table


def random_state(rng):
    pose = make_pose(Rotation.from_rotvec(rng.normal(size=3)).as_matrix(), rng.normal(size=3))
    return make_state(pose, np.r_[rng.normal(size=3), np.zeros(6)])


def nudged(state, axis, size):
    return changed(state[None], size * np.eye(16)[axis][None])[0]


TIMES_S = np.arange(0, 1.1, 0.005)
WAVING = imu_table(TIMES_S, turn_rate(TIMES_S), force(TIMES_S))


def test_dead_reckoning_matches_an_ode_solver_between_samples():
    def slope(t, y):
        rotation = y[:9].reshape(3, 3)
        return np.r_[np.cross(rotation, turn_rate(t)).ravel(), y[12:], rotation @ force(t) + GRAVITY]

    state = random_state(np.random.default_rng(0))
    expected = solve_ivp(slope, (0.0123, 0.9871), state[:15], rtol=1e-9, atol=1e-9).y[:, -1]
    predicted = Delta(WAVING, 12_300_000, 987_100_000, np.zeros(6), NOISE).predict(state)
    assert predicted[:15] == pytest.approx(expected, abs=2e-4)


def test_retracing_undoes_dead_reckoning():
    state, delta = random_state(np.random.default_rng(0)), Delta(WAVING, 0, 10**9, np.zeros(6), NOISE)
    assert delta.retrace(delta.predict(state)) == pytest.approx(state)


@pytest.mark.parametrize("span_ns", [(0, 400_000_000), (-(10**11), 10**9)], ids=["in flight", "after a wait"])
def test_imu_jacobians_match_finite_differences(span_ns):
    rng = np.random.default_rng(1)
    delta = delta_from(state := random_state(rng), True, WAVING, span_ns, NOISE)
    before = changed(state[None], 0.01 * rng.normal(size=(1, 16)))[0]
    after = changed(delta.predict(before)[None], 0.05 * rng.normal(size=(1, 16)))[0]
    exact, step = delta.compare(before, after), 1e-6
    moved = [delta.compare(nudged(before, k, step), after) for k in range(16)]
    moved += [delta.compare(before, nudged(after, k, step)) for k in range(16)]
    assert exact[:, :-1] == pytest.approx(
        np.transpose([m[:, -1] - exact[:, -1] for m in moved]) / step, abs=1e-4
    )


def test_a_change_of_bias_needs_no_new_integration():
    state = random_state(np.random.default_rng(2))
    state[15:21] = [0.002, -0.003, 0.001, 0.05, -0.04, 0.03]
    after = Delta(WAVING, 0, 10**9, state[15:21], NOISE).predict(state)
    assert np.abs(Delta(WAVING, 0, 10**9, np.zeros(6), NOISE).compare(state, after)[:, -1]).max() < 2e-4


def test_imu_covariance_matches_the_scatter_of_noisy_runs():
    rng, state = np.random.default_rng(3), random_state(np.random.default_rng(3))
    after, squares = Delta(WAVING, 0, 10**9, np.zeros(6), NOISE).predict(state), []
    for _ in range(200):
        gyro, accel = (rng.normal(size=(len(WAVING), 3)) * density / np.sqrt(0.005) for density in NOISE[:2])
        noisy = imu_table(TIMES_S, WAVING["gyro_rad_s"] + gyro, WAVING["accel_m_s2"] + accel)
        delta = Delta(noisy, 0, 10**9, np.zeros(6), NOISE)
        squares.append((delta.whitening @ delta.compare(state, after)[:, -1])[:9] ** 2)
    assert np.mean(squares, axis=0) == pytest.approx(np.ones(9), abs=0.35)


def test_rest_levels_a_tilted_state_and_stops_it():
    still = imu_table(TIMES_S, [0.0, 0.0, 0.0], -GRAVITY)
    tilted = make_pose(Rotation.from_rotvec([0.02, -0.03, 0.0]).as_matrix(), np.zeros(3))
    reckoning = DeadReckoning(
        make_state(tilted, np.r_[0.2, 0.0, 0.1, np.zeros(6)]), np.diag([0.1] * 3 + [1e-6] * 6)
    )
    reckoning.covariance[:3, :3] = 0.03**2 * np.eye(3)
    for _ in range(20):
        reckoning.advance(Delta(still, 0, 50_000_000, reckoning.state[15:21], NOISE))
        reckoning.rest(still)
    assert rotation_of(reckoning.state)[2] == pytest.approx([0, 0, 1], abs=1e-3)
    assert np.abs(reckoning.state[VELOCITY]).max() < 2e-3


def test_a_small_inverse_matches_numpy():
    root = np.random.default_rng(0).normal(size=(6, 6)) * np.geomspace(1e-3, 1.0, 6)[:, None]
    assert inverse(root @ root.T) == pytest.approx(np.linalg.inv(root @ root.T))


@pytest.mark.parametrize("count", [0, 1, 20, 21])
def test_the_ways_for_short_arrays_match_numpy(count):
    rng = np.random.default_rng(count)
    known, ids = np.sort(rng.permutation(40)[:count]), rng.permutation(40)[: count + 1]
    assert list(short.among(ids, known)) == list(np.isin(ids, known))
    theirs, ours = short.shared(known, ids)
    assert list(known[theirs]) == list(ids[ours]) == [each for each in ids if each in known]
    assert short.median(ids) == np.median(ids)


def texture(warp=((1, 0, 0), (0, 1, 0)), gain=1.0, offset=0.0):
    """A smooth random picture, with its pixel p moved to warp @ p."""
    noise = np.random.default_rng(4).normal(size=(240, 320))
    picture = 100 + 90 * gaussian_filter(noise, 1.5) + 250 * gaussian_filter(noise, 6)
    source = (
        cv2.invertAffineTransform(np.array(warp, float))
        @ np.r_[np.mgrid[:240, :320][::-1].reshape(2, -1), [np.ones(76800)]]
    )
    return (
        np.rint(gain * map_coordinates(picture, source[::-1], mode="reflect") + offset)
        .reshape(240, 320)
        .astype("u1")
    )


GRID = np.mgrid[70:260:30, 70:180:30].reshape(2, -1).T.astype(float).copy()


def test_flow_finds_a_large_shift_through_a_change_of_exposure():
    after = texture([[1, 0, 13.3], [0, 1, -7.6]], gain=0.6, offset=40)
    found = flow.follow(flow.make_pyramid(texture()), flow.make_pyramid(after), GRID, GRID)
    assert found == pytest.approx(GRID + np.array([13.3, -7.6]), abs=0.12)


def test_flow_follows_corners_along_every_edge_of_the_picture():
    pixels = np.array([[7.0, 120.0], [311.0, 120.0], [160.0, 7.0], [160.0, 231.0]])
    pyramids = map(flow.make_pyramid, (texture(), texture([[1, 0, 0.6], [0, 1, 0.4]])))
    assert flow.follow(*pyramids, pixels, pixels) == pytest.approx(pixels + np.array([0.6, 0.4]), abs=0.12)


@pytest.mark.parametrize(
    "after", [np.zeros((240, 320), "u1"), texture()[::-1, ::-1].copy()], ids=["black", "other"]
)
def test_flow_does_not_latch_on_to_another_picture(after):
    found = flow.follow(flow.make_pyramid(texture()), flow.make_pyramid(after), GRID, GRID)
    assert np.isnan(found[:, 0]).mean() > 0.85


def test_a_patch_is_found_again_under_an_affine_warp():
    warp = np.array([[1.08, 0.05, -9.2], [-0.04, 0.95, 8.7]])
    expected = GRID @ warp[:, :2].T + warp[:, 2]
    warps = np.concatenate([np.tile(np.eye(2), (len(GRID), 1, 1)), expected[:, :, None] + 0.8], axis=2)
    correlation = patches.align(
        texture(warp, gain=1.2), *patches.prepare(patches.cut(texture(), GRID)), np.arange(len(GRID)), warps
    )
    assert correlation.min() > 0.98
    assert warps[:, :, 2] == pytest.approx(expected, abs=0.06)


def seen_from(body, points, mount=MOUNT):
    local = transform_points(invert(body @ mount), points)
    return local[:, :2] / local[:, 2:], local[:, 2]


def test_eliminating_anchors_equals_the_schur_complement_of_the_full_problem():
    rng, nodes, count = np.random.default_rng(5), 4, 6
    points = rng.uniform([-2, -2, 4], [2, 2, 8], (count, 3))
    states = changed(
        np.tile(make_state(np.eye(4), np.zeros(9)), (nodes, 1)), 0.1 * rng.normal(size=(nodes, 16))
    )
    states[:, 9] += np.arange(nodes)
    sightings = np.zeros((count, nodes), SIGHTING)
    sightings["track"], sightings["node"] = np.mgrid[:count, :nodes]
    sightings["point"] = np.stack([seen_from(body, points)[0] for body in pose_of(states)], axis=1)
    sightings["point"] += 0.02 * SIGMA * rng.normal(size=(count, nodes, 2))  # where the loss is still square
    sightings["by_rig"], sightings["growth"] = rng.normal(size=(count, nodes, 3, 2)), rng.uniform(size=3)
    sightings["whitening"] = np.eye(2) + 0.3 * rng.normal(size=(count, nodes, 2, 2))

    def residuals(x):
        changes = np.c_[x[6 : 6 + 6 * nodes].reshape(nodes, 6), np.zeros((nodes, 10))]
        mount = MOUNT @ make_pose(Rotation.from_rotvec(x[3:6]).as_matrix(), np.zeros(3))
        seen = [
            seen_from(body, x[-3 * count :].reshape(-1, 3), mount)[0]
            for body in pose_of(changed(states, changes))
        ]
        misses = (np.stack(seen, axis=1) - sightings["point"]) * (1 + sightings["growth"] @ x[:3])[..., None]
        misses += x[:3] @ sightings["by_rig"]
        return (sightings["whitening"] @ misses[..., None]).ravel() / SIGMA

    size = 6 + 6 * nodes
    best = least_squares(lambda p: residuals(np.r_[np.zeros(size), p]), points.ravel(), xtol=1e-14).x
    x = np.r_[np.zeros(size), best]
    jacobian = np.transpose([(residuals(x + d) - residuals(x - d)) / 2e-6 for d in 1e-6 * np.eye(len(x))])
    full = jacobian.T @ jacobian
    expected = full[:size, :size] - full[:size, size:] @ np.linalg.solve(
        full[size:, size:], full[size:, :size]
    )

    vision = Reprojection(sightings.ravel(), nodes, MOUNT, SIGMA)
    reduced, hessian = vision.reduce(pose_of(states), np.zeros(6)), np.zeros((nodes + 1, 6, nodes + 1, 6))
    for (a, b), block in zip(vision.pairs, reduced.blocks, strict=True):
        hessian[a, :, b], hessian[b, :, a] = block, block.T
    assert hessian.reshape(size, size) == pytest.approx(expected, abs=1e-3 * np.abs(expected).max())
    gradient = jacobian[:, :size].T @ residuals(x)
    assert reduced.gradient.ravel() == pytest.approx(gradient, abs=2e-3 * np.abs(gradient).max())
    assert np.array_equal(vision.anchors(pose_of(states), np.zeros(6)), reduced.anchors)
    depths_m = np.transpose([seen_from(body, points)[1] for body in pose_of(states)])
    assert 1 / reduced.anchors.inverse_depth == pytest.approx(depths_m.ravel(), rel=1e-3)


def locate_on_a_wall(pushed_m, wrong, count=60):
    rng = np.random.default_rng(6)
    wall = np.c_[rng.uniform(-4, 4, (count, 2)), np.full(count, 8.0)]
    body = make_pose(Rotation.from_rotvec([0.02, 0.03, -0.01]).as_matrix(), np.array([0.3, 0.1, 0.0]))
    (at_keyframe, depths_m), points = seen_from(np.eye(4), wall), seen_from(body, wall)[0]
    points[:wrong] += rng.choice([-1, 1], (wrong, 2)) * rng.uniform(0.02, 0.1, (wrong, 2))
    anchors = AnchorSet(
        np.arange(count), at_keyframe, Anchors(np.ones(count), 1 / depths_m, np.full(count, 1e-3)), MOUNT
    )
    predicted = nudged(make_state(body, np.zeros(9)), 3, pushed_m)
    return locate(anchors, np.arange(count), points, predicted, np.diag([1e-4] * 3 + [0.1] * 3), MOUNT, SIGMA)


def test_pnp_takes_back_half_a_metre_despite_wrong_tracks():
    fix = locate_on_a_wall(0.5, wrong=20)
    assert fix.change == pytest.approx([0, 0, 0, -0.5, 0, 0], abs=0.02)
    assert list(fix.disagreeing) == list(range(20))


@pytest.mark.parametrize(("wrong", "count"), [(50, 60), (0, 7)])
def test_pnp_refuses_without_enough_agreeing_anchors(wrong, count):
    assert locate_on_a_wall(0.0, wrong, count) is None


def test_near_anchors_over_a_short_baseline_do_not_pin_the_cameras_to_the_world():
    rng = np.random.default_rng(7)
    points, bodies = (
        rng.uniform([-0.05, -0.05, 0.1], [0.05, 0.05, 0.12], (20, 3)),
        np.tile(np.eye(4), (2, 1, 1)),
    )
    bodies[1, 0, 3] = 0.004
    sightings = np.zeros((20, 2), SIGHTING)
    sightings["track"], sightings["node"] = np.mgrid[:20, :2]
    sightings["point"] = np.stack([seen_from(body, points, np.eye(4))[0] for body in bodies], axis=1)
    sightings["whitening"], sightings["told"][:5, 1] = np.eye(2), (9.0, 2.0)
    vision = Reprojection(sightings.ravel(), 2, np.eye(4), SIGMA)
    blocks = dict(zip(map(tuple, vision.pairs), vision.reduce(bodies, np.zeros(6)).blocks, strict=True))
    moving_both = (blocks[1, 1] + blocks[2, 2] + blocks[1, 2] + blocks[1, 2].T)[3:, 3:]
    assert np.abs(moving_both).max() < 0.01
