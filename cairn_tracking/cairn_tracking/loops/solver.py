"""Gauss-Newton on the pose graph. A node changes by a turn in its own frame, then a shift in the map."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from cairn_core.geometry import Pose, invert, make_pose
from cairn_tracking.changes import by_ends, hats, misfit, nudged, turn_about_z
from cairn_tracking.cholesky import symmetric_lu
from cairn_tracking.loops.graph import EDGE, Graph, Guide
from cairn_tracking.navigation.factors import Navigation

_TILT_SIGMA_RAD = 0.02  # of one keyframe; wide, since neighbours share their error
_CAUCHY_SIGMAS = 4.0
_DAMPING = 1e-3  # no node is fixed
_SETTLED_M = 0.003
_MOST_ROUNDS = 8

Rows = tuple[sparse.sparray, np.ndarray]  # a Jacobian and its residuals, in sigmas


def solve_guided(graph: Graph, segment: int) -> Graph:
    """With GNSS and barometer fitted afresh, to poses that they have not bent."""
    graph, members = solve(replace(graph, guide=None), segment), graph.nodes["segment"] == segment
    stamps_ns = graph.nodes["stamp_ns"][members]
    navigation = Navigation(stamps_ns, graph.map_from_camera[members], graph.gnss, graph.pressure)
    if not len(navigation.unknowns):
        return graph
    return solve(replace(graph, guide=Guide(segment, len(stamps_ns), navigation)), segment)


def solve(graph: Graph, segment: int) -> Graph:
    members = np.flatnonzero(graph.nodes["segment"] == segment)
    nodes, poses = graph.nodes[members], graph.map_from_camera[members]
    loops = graph.loops[graph.nodes["segment"][graph.loops["later"]] == segment]
    for end in ("earlier", "later"):
        loops[end] = np.searchsorted(members, loops[end])
    edges = np.concatenate([_steps(nodes), loops])
    roots = np.linalg.inv(np.linalg.cholesky(edges["covariance"]))
    robust = np.arange(len(edges)) >= len(edges) - len(loops)
    guide = graph.guide if graph.guide and graph.guide.segment == segment else None
    unknowns = guide.navigation.unknowns if guide else np.empty(0)
    for _ in range(_MOST_ROUNDS):
        rows = [_edge_rows(poses, edges, roots, robust)]
        rows += [_tilt_rows(poses, nodes["odom_from_camera"])] if graph.upright else []
        rows += [_guide_rows(poses, guide, unknowns)] if guide else []
        step = _least_squares(rows, 6 * len(poses) + len(unknowns))
        change, unknowns = step[: 6 * len(poses)].reshape(-1, 6), unknowns + step[6 * len(poses) :]
        poses = nudged(poses, change)
        if np.abs(change[:, 3:]).max() < _SETTLED_M:
            break
    # Nothing fixes the map's heading and origin, so on average they stay as they were.
    poses = mean_move(poses, graph.map_from_camera[members], graph.upright) @ poses
    solved = graph.nodes.copy()
    solved["map_from_odom"][members] = poses @ invert(nodes["odom_from_camera"])
    return replace(graph, nodes=solved)


def mean_move(poses: Pose, published: Pose, upright: bool) -> Pose:
    """The rigid move that takes the first nearest to the second."""
    turns = published[:, :3, :3] @ poses[:, :3, :3].swapaxes(1, 2)
    turn = turn_about_z(turns.sum(axis=0)) if upright else Rotation.from_matrix(turns).mean().as_matrix()
    return make_pose(turn, published[:, :3, 3].mean(axis=0) - turn @ poses[:, :3, 3].mean(axis=0))


def _steps(nodes: np.ndarray) -> np.ndarray:
    later = 1 + np.flatnonzero(np.diff(nodes["stretch"]) == 0)
    edges = np.empty(len(later), EDGE)
    edges["earlier"], edges["later"] = later - 1, later
    edges["earlier_from_later"] = nodes["previous_from_camera"][later]
    variances = np.column_stack([nodes["step_rad2"], nodes["step_m2"]])[later]
    edges["covariance"] = variances.repeat(3, axis=1)[:, None] * np.eye(6)
    return edges


def _edge_rows(poses: Pose, edges: np.ndarray, roots: np.ndarray, robust: np.ndarray) -> Rows:
    earlier_from_map = invert(poses[edges["earlier"]])
    relative = earlier_from_map @ poses[edges["later"]]
    errors = (roots @ misfit(edges["earlier_from_later"], relative)[:, :, None])[:, :, 0]
    weights = (1 + robust * (errors**2).sum(axis=1) / _CAUCHY_SIGMAS**2) ** -0.5

    blocks = (weights[:, None, None] * roots)[:, None] @ by_ends(earlier_from_map, relative)
    ends = np.column_stack([edges["earlier"], edges["later"]])
    return _block_rows(blocks, ends, len(poses)), (weights[:, None] * errors).ravel()


def _tilt_rows(poses: Pose, odom_from_camera: Pose) -> Rows:
    """Gravity: each camera keeps the direction of up that the window found for it."""
    up, blocks = poses[:, 2, :3], np.zeros((len(poses), 1, 3, 6))
    blocks[:, 0, :, :3] = hats(up) / _TILT_SIGMA_RAD
    errors = (up - odom_from_camera[:, 2, :3]) / _TILT_SIGMA_RAD
    return _block_rows(blocks, np.arange(len(poses))[:, None], len(poses)), errors.ravel()


def _guide_rows(poses: Pose, guide: Guide, unknowns: np.ndarray) -> Rows:
    """Its unknowns' columns move along, to make room for the nodes that have come since."""
    _, errors, jacobian = guide.navigation.compare(poses[: guide.nodes], unknowns)
    newer = 6 * (len(poses) - guide.nodes)
    columns = jacobian.indices + newer * (jacobian.indices >= 6 * guide.nodes)
    shape = len(errors), jacobian.shape[1] + newer
    return sparse.csr_array((jacobian.data, columns, jacobian.indptr), shape), errors


def _block_rows(blocks: np.ndarray, nodes: np.ndarray, count: int) -> sparse.sparray:
    """From (factors, ends, rows, 6) blocks and their (factors, ends) nodes."""
    factors, ends, rows, _ = blocks.shape
    table = blocks.reshape(-1, rows, 6), nodes.ravel(), ends * np.arange(factors + 1)
    return sparse.bsr_array(table, shape=(factors * rows, 6 * count))


def _least_squares(rows: list[Rows], size: int) -> np.ndarray:
    damped, gradient = _DAMPING * sparse.eye_array(size, format="csc"), np.zeros(size)
    for jacobian, errors in rows:
        hessian = sparse.csc_array(jacobian.T @ jacobian)
        hessian.resize(size, size)
        damped += hessian
        gradient[: jacobian.shape[1]] += jacobian.T @ errors
    return symmetric_lu(damped).solve(-gradient)
