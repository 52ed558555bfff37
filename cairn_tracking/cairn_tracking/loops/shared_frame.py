"""The job that tells whether a flight's outside poses are in the frame of a stored flight's.

They are if what two stored photos triangulate is seen in a new one just where its pose says. Two photos alone
could not show a shift along their baseline. SIFT, since separate photographs may be metres apart.
"""

from pathlib import Path

import cv2
import numpy as np

from cairn_core import masks
from cairn_core.geometry import Pose, transform_points
from cairn_core.scan import Scan
from cairn_tracking.loops.graph import Graph
from cairn_tracking.loops.places import MIN_ANCHORS, Place
from cairn_tracking.loops.recall import stored_edge
from cairn_tracking.sightings import pixel_size
from cairn_tracking.tracks import shrink_factor

_MIN_AXIS_COSINE = 0.7
_BASELINE_DEPTHS, _LEAST_BASELINE_M = 0.12, 0.05
_FEATURES, _RATIO = 2000, 0.8
_NEAR_PX = 3.0
_MIN_AGREEING, _MIN_SHARE = 20, 0.4


def join_in_place(folder: Path, query: Place, graph: Graph) -> Graph:
    """The graph with the query's segment joined to a stored one, unmoved; or as it is."""
    relative = graph.relative(query.index, np.arange(graph.stored))
    apart_m = np.where(
        relative[:, 2, 2] > _MIN_AXIS_COSINE, np.linalg.norm(relative[:, :3, 3], axis=1), np.inf
    )
    first = int(apart_m.argmin())
    with Scan(folder) as scan:
        near = Place(scan.keyframe(first), query.up)
        depth_m = near.depth_m if len(near.anchors) >= MIN_ANCHORS else None
        if apart_m[first] >= (depth_m or np.inf) or (second := _partner(graph, first, depth_m)) is None:
            return graph
        other = Place(scan.keyframe(second), query.up)
    agree = _agree(near, other, query, graph.relative(np.array([first, second, query.index]), first))
    return graph.joined(stored_edge(graph.map_from_camera, first, query.index)) if agree else graph


def _partner(graph: Graph, first: int, depth_m: float | None) -> int | None:
    relative = graph.relative(first, np.arange(graph.stored))
    segments = graph.nodes["segment"][: graph.stored]
    baselines_m = np.linalg.norm(relative[:, :2, 3], axis=1)
    usable = np.flatnonzero(
        (segments == segments[first])
        & (relative[:, 2, 2] > _MIN_AXIS_COSINE)
        & (baselines_m > _LEAST_BASELINE_M)
    )
    misfits_m = np.abs(baselines_m - _BASELINE_DEPTHS * (depth_m or 0.0)) + np.abs(relative[:, 2, 3])
    return int(usable[misfits_m[usable].argmin()]) if len(usable) else None


def _agree(near: Place, other: Place, query: Place, from_near: Pose) -> bool:
    points, descriptors = _describe(near)
    seen = np.array([points, *(_matched(descriptors, place) for place in (other, query))])
    seen = seen[:, np.isfinite(seen).all(axis=(0, 2))]
    if seen.shape[1] < _MIN_AGREEING:
        return False
    found = cv2.triangulatePoints(from_near[0, :3], from_near[1, :3], seen[0].T, seen[1].T)
    seen_m = np.array([transform_points(pose, (found[:3] / found[3]).T) for pose in from_near])
    misses = np.linalg.norm(seen_m[..., :2] / seen_m[..., 2:] - seen, axis=2)
    fits = (misses < _NEAR_PX * pixel_size(query.keyframe.camera)) & (seen_m[..., 2] > 0)
    return bool(fits.all(axis=0).sum() >= max(_MIN_AGREEING, _MIN_SHARE * fits[:2].all(axis=0).sum()))


def _describe(place: Place) -> tuple[np.ndarray, np.ndarray]:
    """Points on the plane z = 1, and their descriptors."""
    grey, camera = place.grey(), place.keyframe.camera
    clear = masks.clear(place.keyframe.mask, grey.shape[::-1])
    spots, descriptors = cv2.SIFT.create(_FEATURES).detectAndCompute(grey, clear)
    if len(spots) < _MIN_AGREEING:
        return np.empty((0, 2)), np.empty((0, 128), np.float32)
    return camera.unproject(np.array([spot.pt for spot in spots]) * shrink_factor(camera)), descriptors


def _matched(descriptors: np.ndarray, place: Place) -> np.ndarray:
    """Where the place shows each; NaN if it does not, or shows it twice."""
    points, theirs = _describe(place)
    if not (len(points) and len(descriptors)):
        return np.full((len(descriptors), 2), np.nan)
    gaps, rows = cv2.batchDistance(descriptors, theirs, cv2.CV_32F, normType=cv2.NORM_L2, K=2)
    return np.where(gaps[:, :1] < _RATIO * gaps[:, 1:], points[rows[:, 0].astype(int)], np.nan)
