"""Few triangles for a height field, by greedy insertion into a Delaunay mesh (Garland and Heckbert, 1995).

Lengths are in cells. A step becomes a side one cell wide, so no two triangles overlap on the elevation.
"""

import heapq

import numpy as np

from cairn_core.jit import kernel

_TOLERANCE = 0.3  # in height
_SIDEWAYS = 0.8  # under one cell, so a step stays sharp, while a curve's stairs are smoothed away


def triangulate(height: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` vertices, as (N, 2) columns and rows, and (M, 3) anticlockwise triangles."""
    return _inserted(np.ascontiguousarray(height, np.float32), max(min(most, height.size), 4))


@kernel
def _inserted(height: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    right, top = height.shape[1] - 1, height.shape[0] - 1
    points = np.zeros((most, 2), np.int64)
    points[1, 0] = points[2, 0] = right
    points[2, 1] = points[3, 1] = top
    # Edge k of a triangle runs from its corner k to the next; `across` names the triangle beyond it.
    corners, across = np.zeros((2 * most, 3), np.int32), np.full((2 * most, 3), -1, np.int32)
    corners[0, 1], corners[0, 2], corners[1, 1], corners[1, 2] = 1, 2, 2, 3
    across[0, 2], across[1, 0] = 1, 0
    born, doomed = np.zeros(2 * most, np.int64), np.zeros(2 * most, np.int64)
    fan_from, fan_to = np.zeros(most, np.int32), np.zeros(most, np.int32)
    cavity, rim = np.zeros(2 * most + 2, np.int64), np.zeros((2 * most + 2, 3), np.int32)
    cavity[1], fresh, count, triangles = 1, 2, 4, 2
    worst = [(0.0, 0, -1, 0, 0)]
    while True:
        for triangle in cavity[:fresh]:
            error, x, y = _worst_cell(height, points, corners[triangle])
            born[triangle] = count
            if error > _TOLERANCE:
                heapq.heappush(worst, (-error, triangle, count, x, y))
        stale = True
        while stale and len(worst):
            _, first, when, x, y = heapq.heappop(worst)
            stale = born[first] != when
        if stale or count == most:
            return points[:count], corners[:triangles]
        # Bowyer and Watson: the triangles whose circles hold the new point give way to a fan round it.
        points[count, 0], points[count, 1] = x, y
        cavity[0], doomed[first], size, done, fresh = first, count, 1, 0, 0
        while done < size:
            triangle = cavity[done]
            done += 1
            for k in range(3):
                a, b, beyond = corners[triangle, k], corners[triangle, (k + 1) % 3], across[triangle, k]
                if beyond >= 0 and doomed[beyond] != count and _encircles(points, corners[beyond], x, y):
                    cavity[size], doomed[beyond] = beyond, count
                    size += 1
                if beyond < 0 or doomed[beyond] != count:
                    fan_from[b] = fan_to[a] = -1
                    if (points[a, 0] - x) * (points[b, 1] - y) != (points[a, 1] - y) * (points[b, 0] - x):
                        rim[fresh, 0], rim[fresh, 1], rim[fresh, 2] = a, b, beyond
                        fresh += 1
        for i in range(fresh):
            if i >= size:
                cavity[i] = triangles
                triangles += 1
            fan_from[rim[i, 0]] = fan_to[rim[i, 1]] = cavity[i]
        for i in range(fresh):
            triangle, a, b, beyond = cavity[i], rim[i, 0], rim[i, 1], rim[i, 2]
            corners[triangle, 0], corners[triangle, 1], corners[triangle, 2] = a, b, count
            across[triangle, 0], across[triangle, 1], across[triangle, 2] = beyond, fan_from[b], fan_to[a]
            for k in range(3):
                if beyond >= 0 and corners[beyond, k] == b:
                    across[beyond, k] = triangle
        count += 1


@kernel
def _encircles(points: np.ndarray, corners: np.ndarray, x: int, y: int) -> bool:
    """In floats, which are exact for small triangles and cannot overflow for large ones."""
    total = 0.0
    for k in range(3):
        a, b, c = points[corners[k]], points[corners[(k + 1) % 3]], points[corners[(k + 2) % 3]]
        twice_area = (b[0] - x) * (c[1] - y) - (b[1] - y) * (c[0] - x)
        total += float((a[0] - x) ** 2 + (a[1] - y) ** 2) * twice_area
    return total > 0


@kernel
def _worst_cell(height: np.ndarray, points: np.ndarray, corners: np.ndarray) -> tuple[float, int, int]:
    """How badly the triangle misses the heights, and the column and row where it does."""
    a, b, c = points[corners[0]], points[corners[1]], points[corners[2]]
    base = height[a[1], a[0]]
    to_b, to_c = height[b[1], b[0]] - base, height[c[1], c[0]] - base
    twice_area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
    per_x = (to_b * (c[1] - a[1]) - to_c * (b[1] - a[1])) / twice_area
    per_y = (to_c * (b[0] - a[0]) - to_b * (c[0] - a[0])) / twice_area
    most, at_x, at_y = 0.0, 0, 0
    for y in range(min(a[1], b[1], c[1]), max(a[1], b[1], c[1]) + 1):
        first, last = min(a[0], b[0], c[0]), max(a[0], b[0], c[0])
        for k in range(3):
            p, q = points[corners[k]], points[corners[(k + 1) % 3]]
            rise, run = q[1] - p[1], (q[0] - p[0]) * (y - p[1])
            if rise > 0:
                last = min(last, p[0] + run // rise)
            elif rise < 0:
                first = max(first, p[0] - run // -rise)
        start = base + per_y * (y - a[1]) - per_x * a[0]
        for x in range(first, last + 1):
            miss = abs(height[y, x] - start - per_x * x)
            if miss > most:
                most, at_x, at_y = miss, x, y
    return most / (1 + np.hypot(per_x, per_y) * _SIDEWAYS / _TOLERANCE), at_x, at_y
