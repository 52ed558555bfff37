"""Where a keyframe may be against a place, with no guess to start from. Gravity leaves a heading and a shift.

Facades repeat, so each feature keeps several matches, and every placement that many agree on is proposed.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from cairn_core.geometry import Pose, invert, make_pose
from cairn_tracking.loops.features import Features
from cairn_tracking.loops.places import Place
from cairn_tracking.loops.ties import resect

_MATCHES = 3  # for each feature
_MAX_BITS, _RIVAL_BITS = 60, 12
_SHORTLIST_STRIDE = 4
_PAIRS, _TRIANGLES, _HYPOTHESES = 6000, 12000, 100
_AGREE_RAD, _AGREE_DEPTH = 0.03, 0.2
_MIN_REACH = 0.15  # between two features that fix a heading, as a share of their distance
_MIN_VOTES = 14
_PLACEMENTS = 3  # against one place
_FEATURE_SIGMA_RAD, _DEPTH_SIGMA = 0.002, 0.03


def most_alike(query: Place, places: Sequence[Place], count: int) -> list[Place]:
    def unlikeness(place: Place) -> float:
        bits = _nearest(query.features.descriptors[::_SHORTLIST_STRIDE], place.features.descriptors, 1)[0]
        return float(np.sort(bits, axis=None)[: len(bits) // 5 + 1].mean())

    rich = [place for place in places if _is_rich(place)] if _is_rich(query) else []
    return sorted(rich, key=unlikeness)[:count]


def placements(query: Place, place: Place, upright: bool = True) -> Iterator[tuple[int, Pose]]:
    """Votes and place_from_query, the best first. Against itself, a keyframe shows how its wall repeats."""
    return place_features(query.features, place.features, (query.up, place.up) if upright else None)


def place_features(
    query: Features, place: Features, ups: tuple[np.ndarray, np.ndarray] | None
) -> Iterator[tuple[int, Pose]]:
    """With no `ups`, all three turns are sought."""
    if min(len(query.points_m), len(place.points_m)) < _MIN_VOTES:
        return
    bits, partners = _nearest(query.descriptors, place.descriptors, _MATCHES + (place is query))
    depth_m = float(np.median(query.points_m[:, 2]))
    if place is query:
        apart_m = np.linalg.norm(query.points_m[partners] - query.points_m[:, None], axis=2)
        bits[apart_m < _MIN_REACH * depth_m] = 256
    mine, rank = np.nonzero((bits < _MAX_BITS) & (bits < bits.min(axis=1, keepdims=True) + _RIVAL_BITS))
    seen_m, known_m = query.points_m[mine], place.points_m[partners[mine, rank]]
    if len(mine) < _MIN_VOTES:
        return
    level_from_query, level_from_place = map(_levelling, ups) if ups else (np.eye(4), np.eye(4))
    seen, known = seen_m @ level_from_query[:3, :3].T, known_m @ level_from_place[:3, :3].T
    moves = (_hypotheses if ups else _free_hypotheses)(seen, known, depth_m)
    votes = _votes(moves, seen, known)
    for _ in range(_PLACEMENTS):
        counts = votes.sum(axis=1)
        if counts.max(initial=0) < _MIN_VOTES:
            return
        voters = votes[counts.argmax()].copy()
        guess = invert(level_from_place) @ moves[counts.argmax()] @ level_from_query
        points, sigma_m = seen_m[voters, :2] / seen_m[voters, 2:], _DEPTH_SIGMA * known_m[voters, 2]
        fit = resect(known_m[voters], sigma_m, points, guess, ups[0] if ups else None, _FEATURE_SIGMA_RAD)
        if fit is not None and fit.agreeing >= _MIN_VOTES:
            yield fit.agreeing, fit.place_from_query
        votes &= ~voters


def _is_rich(place: Place) -> bool:
    return len(place.features.descriptors) >= _MIN_VOTES


def _nearest(mine: np.ndarray, theirs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    return cv2.batchDistance(mine, theirs, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=count)


def _levelling(up: np.ndarray) -> Pose:
    return make_pose(Rotation.align_vectors([0.0, 0.0, 1.0], up)[0].as_matrix(), np.zeros(3))


def _hypotheses(seen: np.ndarray, known: np.ndarray, depth_m: float) -> Pose:
    """known_from_seen, from pairs of matches that rise and reach alike on both sides."""
    first, second = np.random.default_rng(0).integers(len(seen), size=(2, _PAIRS))
    here, there = seen[first] - seen[second], known[first] - known[second]
    flat_here, flat_there = here[:, 0] + 1j * here[:, 1], there[:, 0] + 1j * there[:, 1]
    odds = np.hypot(abs(flat_here) - abs(flat_there), here[:, 2] - there[:, 2])
    odds = np.where(abs(flat_here) > _MIN_REACH * depth_m, odds / (abs(flat_here) + 1e-9), np.inf)
    best = np.argsort(odds, kind="stable")[:_HYPOTHESES]
    turns = Rotation.from_rotvec(
        np.outer(np.angle(flat_there * flat_here.conj())[best], [0, 0, 1])
    ).as_matrix()
    middle_here, middle_there = ((side[first[best]] + side[second[best]]) / 2 for side in (seen, known))
    return make_pose(turns, middle_there - (turns @ middle_here[:, :, None])[:, :, 0])


def _free_hypotheses(seen: np.ndarray, known: np.ndarray, depth_m: float) -> Pose:
    """known_from_seen, from triangles of matches that have the same sides on both."""
    corners = np.random.default_rng(0).integers(len(seen), size=(_TRIANGLES, 3))
    here, there = (
        np.linalg.norm(side[corners] - side[corners[:, [1, 2, 0]]], axis=2) for side in (seen, known)
    )
    odds = np.where(here > _MIN_REACH * depth_m, np.abs(here - there), np.inf).max(axis=1)
    best = corners[np.argsort(odds, kind="stable")[:_HYPOTHESES]]
    middle_here, middle_there = seen[best].mean(axis=1), known[best].mean(axis=1)
    left, _, right = np.linalg.svd(known[best].swapaxes(1, 2) @ (seen[best] - middle_here[:, None]))
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
    return make_pose(left @ right, middle_there - (left @ right @ middle_here[:, :, None])[:, :, 0])


def _votes(moves: Pose, seen: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(moves, matches). Tight across the ray and loose along it, since depths are borrowed."""
    back = invert(moves)
    expected = back[:, :3, :3] @ known.T + back[:, :3, 3:]
    ranges_m = np.linalg.norm(seen, axis=1)
    along_m = (expected * (seen.T / ranges_m)).sum(axis=1)
    across_m2 = (expected**2).sum(axis=1) - along_m**2
    return (across_m2 < (_AGREE_RAD * along_m) ** 2) & (np.abs(along_m / ranges_m - 1) < _AGREE_DEPTH)
