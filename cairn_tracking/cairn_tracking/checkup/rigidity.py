"""A depth camera's lens, with no gyro to hold it against: only the true one keeps a turning scene rigid."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from cairn_core.camera import Camera
from cairn_core.rig import Rig
from cairn_tracking.checkup.calibration import check_depth_lens
from cairn_tracking.checkup.findings import NOTE, OK, UNCHECKED, Finding
from cairn_tracking.draft import Draft

_FACTORS = 1.02 ** np.arange(-55, 56)  # of the focal length
_STATED = len(_FACTORS) // 2
_MOST_APART = 4  # keyframes
_LEAST_TRACKS, _LEAST_PAIRS = 20, 5
_CLEARLY, _LIKELY = 0.7, 0.9  # of the misfit with the stated lens


def check_rigidity(drafts: Sequence[Draft], rig: Rig) -> Iterator[Finding]:
    misfits = [_misfits(*pair) for pair in _pairs(drafts, rig.camera)]
    if len(misfits) < _LEAST_PAIRS:
        yield Finding(UNCHECKED, "Lens", "")
        return
    misfit = np.exp(np.log(np.maximum(misfits, 1e-9)).mean(axis=0))
    found = check_depth_lens(rig.camera.pinhole.fx, rig.camera.pinhole.fx * _FACTORS[misfit.argmin()])
    left = misfit.min() / misfit[_STATED]
    if found.level is OK or left < _CLEARLY:
        yield found
    else:
        yield Finding(NOTE, "Lens", found.text) if left < _LIKELY else Finding(UNCHECKED, "Lens", "")


def _pairs(drafts: Sequence[Draft], camera: Camera) -> Iterator[list[np.ndarray]]:
    """Each keyframe with the farthest that shares enough points."""
    for after, draft in enumerate(drafts, 1):
        pairs = (_shared_points(draft, later, camera) for later in drafts[after : after + _MOST_APART][::-1])
        yield from islice((pair for pair in pairs if len(pair[0]) >= _LEAST_TRACKS), 1)


def _shared_points(a: Draft, b: Draft, camera: Camera) -> list[np.ndarray]:
    """In each one's own frame, the corners whose depth both have measured."""
    assert a.told is not None and b.told is not None
    _, in_a, in_b = np.intersect1d(a.observations["track"], b.observations["track"], return_indices=True)
    known = (a.told[in_a, 1] > 0) & (b.told[in_b, 1] > 0)
    return [
        np.insert(camera.unproject(draft.observations["pixel"][rows]), 2, 1.0, axis=1) / told[rows, :1]
        for draft, told, rows in ((a, a.told, in_a[known]), (b, b.told, in_b[known]))
    ]


def _misfits(before_m: np.ndarray, after_m: np.ndarray) -> np.ndarray:
    """For each factor, the median miss after the best rigid move (Kabsch).

    Misses are taken at the stated width, or the longest lens would always fit best.
    """
    widths = np.column_stack([1 / _FACTORS, 1 / _FACTORS, np.ones(len(_FACTORS))])[:, None]
    a, b, weights = before_m * widths, after_m * widths, np.ones((len(_FACTORS), len(before_m), 1))
    for _ in range(3):
        weights /= weights.sum(axis=1, keepdims=True)
        a, b = (each - (weights * each).sum(axis=1, keepdims=True) for each in (a, b))
        left, _, right = np.linalg.svd((weights * a).swapaxes(1, 2) @ b)
        misses_m = np.linalg.norm((a @ left @ right - b) / widths, axis=2, keepdims=True)
        typical_m = np.median(misses_m, axis=1, keepdims=True)
        weights = 1 / (1 + np.square(misses_m / (typical_m + 1e-9)))
    return typical_m.ravel()
