"""One track's anchor, from the cameras that saw it: a direction and an inverse depth in the first of them.

Distant points and short baselines need no special case, and a change of scale is linear.
"""

import math

import numpy as np

from cairn_core.jit import lean_kernel

# Without a baseline an anchor rests at infinity instead of fitting the noise.
INVERSE_DEPTH_SIGMA = 2.0

_LOOSE = 10.0  # times its inverse depth, on top of that, so that all anchors together say nothing of scale
_CAUCHY_SIGMAS = 2.0
_BEHIND_SIGMAS = 100.0  # the error charged to a camera that an anchor lies behind


@lean_kernel
def triangulate(
    views: np.ndarray,
    seen: np.ndarray,
    whitening: np.ndarray,
    told: np.ndarray,
    sigma: float,
    anchor: np.ndarray,
    rows: np.ndarray,
    normal: np.ndarray,
    errors: np.ndarray,
) -> float:
    """Fills the last four, as `_linearise` leaves them at the anchor. Returns the robust cost."""
    _guess_anchor(views, seen, sigma, anchor)
    for _ in range(2):
        _linearise(views, seen, whitening, told, anchor, rows, normal, errors)
        _step_anchor(normal, anchor)
    return _linearise(views, seen, whitening, told, anchor, rows, normal, errors)


@lean_kernel
def relate(cameras: np.ndarray, nodes: np.ndarray, views: np.ndarray) -> None:
    """views[n] = camera n from the first camera."""
    host = nodes[0]
    for n in range(len(nodes)):
        for i in range(3):
            for j in range(4):
                total = 0.0
                for k in range(3):
                    origin = cameras[nodes[n], k, 3] if j == 3 else 0.0
                    total += cameras[nodes[n], k, i] * (cameras[host, k, j] - origin)
                views[n, i, j] = total


@lean_kernel
def in_view(view: np.ndarray, anchor: np.ndarray) -> tuple[float, float, float]:
    """The anchor in a camera's frame, times its inverse depth."""
    a, b, rho = anchor[0], anchor[1], anchor[2]
    return (
        view[0, 0] * a + view[0, 1] * b + view[0, 2] + view[0, 3] * rho,
        view[1, 0] * a + view[1, 1] * b + view[1, 2] + view[1, 3] * rho,
        view[2, 0] * a + view[2, 1] * b + view[2, 2] + view[2, 3] * rho,
    )


@lean_kernel
def _guess_anchor(views: np.ndarray, seen: np.ndarray, sigma: float, anchor: np.ndarray) -> None:
    anchor[0], anchor[1], anchor[2] = seen[0, 0], seen[0, 1], 0.0
    pull, stiffness = 0.0, (sigma / INVERSE_DEPTH_SIGMA) ** 2
    for n in range(1, len(seen)):
        far = in_view(views[n], anchor)
        for axis in range(2):
            lever = views[n, axis, 3] - seen[n, axis] * views[n, 2, 3]
            pull += lever * (seen[n, axis] * far[2] - far[axis])
            stiffness += lever * lever
    anchor[2] = max(pull / stiffness, 0.0)


@lean_kernel
def _linearise(
    views: np.ndarray,
    seen: np.ndarray,
    whitening: np.ndarray,
    told: np.ndarray,
    anchor: np.ndarray,
    rows: np.ndarray,
    normal: np.ndarray,
    errors: np.ndarray,
) -> float:
    """Returns the robust cost.

    A row holds, weighted: the Jacobian for the anchor (3), the residual, the Jacobian for the point in the
    camera (3), and the weight. A sighting has two for its point and one for its depth. `normal` gets
    the anchor's Cholesky factor L, and L^-1 times its gradient.
    """
    cost = 0.0
    normal[:] = 0.0
    for n in range(len(seen)):
        x, y, z = in_view(views[n], anchor)
        if z < 0.05:
            errors[n], rows[n] = _BEHIND_SIGMAS, 0.0
        else:
            u, v = x / z, y / z
            w, du, dv = whitening[n], u - seen[n, 0], v - seen[n, 1]
            errors[n] = math.sqrt((w[0, 0] * du + w[0, 1] * dv) ** 2 + (w[1, 0] * du + w[1, 1] * dv) ** 2)
            weight = 1.0 / math.sqrt(1.0 + (errors[n] / _CAUCHY_SIGMAS) ** 2)
            cost += _weigh_depth(anchor[2] / z, told[n], n == 0, rows[n, 2])
            for axis in range(3 if rows[n, 2, 7] else 2):
                row, by_depth = rows[n, axis], 0.0
                if axis < 2:
                    a, b = weight * w[axis, 0] / z, weight * w[axis, 1] / z
                    row[3], row[7] = z * (a * du + b * dv), weight
                    row[4], row[5], row[6] = a, b, -a * u - b * v
                else:
                    by_depth = row[7] / z
                    row[4], row[5], row[6], row[7] = 0.0, 0.0, -by_depth * anchor[2] / z, 0.0
                for k in range(3):
                    column = k + k // 2
                    row[k] = (
                        row[4] * views[n, 0, column]
                        + row[5] * views[n, 1, column]
                        + row[6] * views[n, 2, column]
                    )
                row[2] += by_depth
                for i in range(3):
                    for j in range(4):
                        normal[i, j] += row[i] * row[j]
        cost += _CAUCHY_SIGMAS**2 * math.log(1.0 + (errors[n] / _CAUCHY_SIGMAS) ** 2)
    for i in range(3):
        for j in range(i, 4):
            for k in range(i):
                normal[i, j] -= normal[k, i] * normal[k, j]
            normal[i, j] = math.sqrt(max(normal[i, i], 1e-9)) if j == i else normal[i, j] / normal[i, i]
    return cost


@lean_kernel
def _weigh_depth(inverse_depth: float, told: np.ndarray, first: bool, row: np.ndarray) -> float:
    """Begins a row with its residual and weight. Returns the cost.

    The first sighting's also damps the depth. That has to be the depth in its own camera: damping a place in
    the world would pin the cameras there, and a few near anchors would hold the whole flight's scale.
    """
    miss = told[1] * (inverse_depth - told[0])
    trust = 1.0 / (1.0 + (miss / _CAUCHY_SIGMAS) ** 2)
    damping = first / (INVERSE_DEPTH_SIGMA**2 + (_LOOSE * inverse_depth) ** 2)
    row[6], row[7] = 0.0, math.sqrt(trust * told[1] ** 2 + damping)
    row[3] = trust * told[1] * miss / row[7] if miss else 0.0
    return -(_CAUCHY_SIGMAS**2) * math.log(trust) if miss else 0.0


@lean_kernel
def _step_anchor(normal: np.ndarray, anchor: np.ndarray) -> None:
    nearer = max(-normal[2, 3] / normal[2, 2], -anchor[2])
    down = -(normal[1, 3] + normal[1, 2] * nearer) / normal[1, 1]
    anchor[0] -= (normal[0, 3] + normal[0, 1] * down + normal[0, 2] * nearer) / normal[0, 0]
    anchor[1] += down
    anchor[2] += nearer
