"""Where a view's pixels lie in a keyframe's photo, given its lens and its rolling shutter."""

from dataclasses import replace

import cv2
import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.records import Keyframe

_MIN_TRACKS = 12
_UNSEEN_PX = 0.1  # of skew from the top row to the bottom
_RIDGE = 0.05


def is_skewed(keyframe: Keyframe) -> bool:
    moved_px = keyframe.observations["flow_px_s"] * keyframe.camera.readout_s
    return len(moved_px) >= _MIN_TRACKS and bool(np.median(np.hypot(*moved_px.T)) >= _UNSEEN_PX)


def photo_sources(keyframe: Keyframe, view: Pinhole) -> tuple[np.ndarray, np.ndarray]:
    """The columns and rows that the view's pixels fall on, in the photo at the view's size."""
    sources = replace(keyframe.camera, pinhole=view).sources(view)
    columns, rows = _unrolled(sources, keyframe) if is_skewed(keyframe) else sources
    return columns, rows


def _unrolled(sources: np.ndarray, keyframe: Keyframe) -> np.ndarray:
    """Undo a rolling shutter: each row has moved on by the flow, a smooth field fitted to the tracks."""
    seen, lens = keyframe.observations, keyframe.camera.pinhole
    moved_px, size = seen["flow_px_s"] * keyframe.camera.readout_s, np.array(sources.shape[:0:-1])
    terms = _terms(seen["pixel"] / (lens.width, lens.height) - 0.5)
    usual = np.median(moved_px, axis=0)  # the ridge holds the field to it where there are no tracks
    field = np.linalg.solve(terms.T @ terms + _RIDGE * np.eye(terms.shape[1]), terms.T @ (moved_px - usual))
    places = sources[:, 4::8, 4::8].transpose(1, 2, 0) / size - 0.5
    shifts = (usual + _terms(places) @ field) * places[..., 1:] * size / (lens.width, lens.height)
    return sources + cv2.resize(shifts.astype(np.float32), size.tolist()).transpose(2, 0, 1)


def _terms(places: np.ndarray) -> np.ndarray:
    x, y = places[..., 0], places[..., 1]
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
