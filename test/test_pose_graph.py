"""The pose graph on a made-up flight once round a circle."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cairn_core.earth import place_from_local
from cairn_core.geometry import invert, make_pose
from cairn_core.measurements import GNSS
from cairn_tracking.changes import misfit, nudged
from cairn_tracking.loops.fixes import whereabouts
from cairn_tracking.loops.graph import NODE, Graph, make_edge
from cairn_tracking.loops.solver import solve, solve_guided
from common.scoring import fit

COUNT, STEP_RAD, STEP_M = 120, 0.001, 0.02
TURNS = np.linspace(0, 2 * np.pi, COUNT)
TRUE = make_pose(
    Rotation.from_euler("ZX", np.c_[TURNS, np.full(COUNT, -1.5)]).as_matrix(),
    np.c_[15 * np.sin(TURNS), -15 * np.cos(TURNS), 3 + np.sin(3 * TURNS)],
)
STAMPS_NS = np.arange(COUNT) * 500_000_000
TIGHT = np.diag([1e-4] * 3 + [1e-3] * 3) ** 2


def yawed(yaw_rad, shift_m):
    return make_pose(Rotation.from_rotvec([0, 0, yaw_rad]).as_matrix(), np.array(shift_m, float))


def flown(drift=1.0, seed=0):
    """Odometry that wanders in heading and position, but keeps its tilt."""
    rng, odom = np.random.default_rng(seed), [TRUE[0]]
    for step in invert(TRUE[:-1]) @ TRUE[1:]:
        pose = odom[-1] @ step
        turn = rng.normal(0, drift * STEP_RAD) * pose[2, :3]
        odom.append(nudged(pose, np.r_[turn, rng.normal(0, drift * STEP_M, 3)]))
    nodes = np.zeros(COUNT, NODE)
    nodes["stamp_ns"], nodes["odom_from_camera"], nodes["map_from_odom"] = STAMPS_NS, odom, np.eye(4)
    nodes["previous_from_camera"] = invert(np.roll(odom, 1, axis=0)) @ odom
    nodes["step_rad2"], nodes["step_m2"] = STEP_RAD**2, STEP_M**2
    return Graph(nodes)


def broken(graph, at, moved):
    nodes = graph.nodes.copy()
    nodes["stretch"][at:] = nodes["segment"][at:] = 1
    nodes["odom_from_camera"][at:] = moved @ nodes["odom_from_camera"][at:]
    nodes["step_rad2"][at], nodes["step_m2"][at] = 9.0, 100.0
    return replace(graph, nodes=nodes)


def loop(earlier, later, error=(0,) * 6):
    return make_edge(earlier, later, nudged(invert(TRUE[earlier]) @ TRUE[later], np.array(error)), TIGHT)


def with_rtk(graph):
    gnss = np.zeros(COUNT, GNSS)
    local_m = TRUE[:, :3, 3] @ yawed(1.0, [0, 0, 0])[:3, :3] + np.random.default_rng(1).normal(
        0, 0.015, (COUNT, 3)
    )
    places = place_from_local(local_m, np.array([47.0, 8.0, 450.0]))
    gnss["latitude_deg"], gnss["longitude_deg"], gnss["altitude_m"] = places.T
    gnss["stamp_ns"], gnss["sigma_m"] = STAMPS_NS, 0.015
    return replace(graph, gnss=gnss)


def error_m(graph):
    return fit(graph.map_from_camera[:, :3, 3], TRUE[: len(graph), :3, 3])[1]


@pytest.mark.parametrize("angle_rad", [0.0, 1e-5, 1.0, 3.1])
def test_a_misfit_undoes_a_nudge(angle_rad):
    change = np.r_[angle_rad * np.array([0.48, -0.36, 0.8]), 1.0, -2.0, 3.0]
    np.testing.assert_allclose(misfit(TRUE[7], nudged(TRUE[7], change)), change, atol=1e-9)


def test_a_loop_is_closed_without_tilting_or_shifting_the_map():
    shares = []
    for seed in range(7):
        before = flown(seed=seed)
        after = solve(before.with_loops(loop(0, COUNT - 1)), 0)
        shares.append(error_m(after) / error_m(before))
        assert (
            np.abs(misfit(after.loops["earlier_from_later"][0], after.relative(0, COUNT - 1))).max() < 0.002
        )
        assert np.abs(after.map_from_camera[:, 2, :3] - TRUE[:, 2, :3]).max() < 0.005
        assert np.abs((after.map_from_camera - before.map_from_camera)[:, :3, 3].mean(axis=0)).max() < 0.01
        assert (after.nodes["odom_from_camera"] == before.nodes["odom_from_camera"]).all()
    assert np.median(shares) < 0.85


def test_one_wrong_loop_among_right_ones_does_no_harm():
    right = flown().with_loops(np.concatenate([loop(i, COUNT - 8 + i) for i in range(0, 8, 2)]))
    spoilt = solve(right.with_loops(loop(3, COUNT - 5, [0, 0, 0, 3.0, 0, 0])), 0)
    assert np.abs(spoilt.map_from_camera - solve(right, 0).map_from_camera).max() < 0.02


def test_drift_covers_the_true_error_and_shrinks_round_a_loop():
    last, sigmas = COUNT - 1, []
    for seed in range(10):
        graph = flown(seed=seed)
        missed_m = misfit(graph.relative(0, last), invert(TRUE[0]) @ TRUE[last])[3:]
        sigmas.append(np.linalg.norm(missed_m) / graph.drift(last)[1][0])
    assert 0.3 < np.median(sigmas) < max(sigmas) < 2.5
    closed = solve(graph.with_loops(loop(2, last - 2)), 0)
    assert closed.drift(last)[1][0] < 0.2 * graph.drift(last)[1][0]


@pytest.mark.parametrize(("at", "stays"), [(90, 0), (30, 1)])
def test_a_join_moves_the_smaller_segment_however_it_was_turned(at, stays):
    apart = broken(flown(drift=0.0), at, yawed(3.0, [20, -5, 2]))
    joined = solve(apart.joined(loop(at - 2, at + 2)), stays)
    assert set(joined.nodes["segment"]) == {stays}
    assert error_m(joined) < 0.001
    kept = apart.nodes["segment"] == stays
    np.testing.assert_allclose(joined.map_from_camera[kept], apart.map_from_camera[kept], atol=0.001)


def test_a_late_join_carries_its_own_stretch_along_and_no_later_one():
    now = broken(flown(drift=0.0), 70, yawed(1.0, [4, 0, 0]))
    now.nodes["stretch"][100:] = now.nodes["segment"][100:] = 2
    late = solve(Graph(now.nodes[:80]).joined(loop(68, 72)), 0)
    after = now.following(late)
    assert after.nodes["segment"].tolist() == [0] * 100 + [2] * 20
    np.testing.assert_allclose(after.map_from_camera[:100], TRUE[:100], atol=0.001)
    assert (after.map_from_camera[100:] == now.map_from_camera[100:]).all()


def test_rtk_straightens_the_flight_and_still_holds_when_more_keyframes_have_come():
    whole = with_rtk(flown(drift=0.4))
    guided = solve_guided(replace(whole, nodes=whole.nodes[:100]), 0)
    assert error_m(guided) < 0.5 * error_m(Graph(whole.nodes[:100]))
    later = solve(whole.following(guided).with_loops(loop(0, COUNT - 1)), 0)
    assert error_m(later) < 0.7 * error_m(solve(whole.with_loops(loop(0, COUNT - 1)), 0))


def test_gnss_says_where_a_keyframe_is_in_another_segment():
    apart = broken(flown(drift=0.1), 80, yawed(2.0, [30, 0, 9]))
    fix = whereabouts(with_rtk(apart), 100, 0)
    assert fix.sigmas_from(TRUE[100, :3, 3]) < 2 < 5 < fix.sigmas_from(TRUE[100, :3, 3] + [6, 0, 0])
    assert whereabouts(apart, 100, 0).sigmas_from(np.full(3, 1e3)) == 0


def test_a_segment_of_one_keyframe_stays_where_it_is():
    graph = with_rtk(broken(flown(), COUNT - 1, np.eye(4)))
    np.testing.assert_allclose(solve_guided(graph, 1).map_from_camera, graph.map_from_camera, atol=1e-9)
