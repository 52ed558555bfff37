"""Corners followed through a burst of frames, with no help from the gyro or the calibration."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cairn_core.camera import Camera, Pinhole
from cairn_core.measurements import Frame
from cairn_tracking.small import exp
from cairn_tracking.tracks import Tracks, shrink_factor

CORNERS = 70
BURST_FRAMES = 16
LEAST_STEP_NS = 45_000_000  # within a burst: a faster camera's other frames add nothing
_FOCAL_WIDTHS = 0.8  # of the stand-in lens
_SMALL_PX = 96  # the width at which brickwork is a blur, and so cannot alias
_LEAST_SIDE_PX = 48
PINNED_EVERY = 2  # frames


@dataclass(frozen=True)
class Burst:
    stamps_ns: np.ndarray
    ids: list[np.ndarray]  # of each frame's tracks
    pixels: list[np.ndarray]  # in the whole image
    turns_rad: np.ndarray  # (frames - 1, 3): what each step seemed to be, through `lens`; NaN if unseen
    lens: Pinhole
    factor: int  # by which the pictures were shrunk for following
    picture: np.ndarray  # the first
    bare: bool  # whether that has too few corners to go on

    def matches(self, a: int, b: int) -> tuple[np.ndarray, np.ndarray]:
        """The pixels, in each of two frames, of the tracks that both have."""
        _, in_a, in_b = np.intersect1d(self.ids[a], self.ids[b], assume_unique=True, return_indices=True)
        return self.pixels[a][in_a], self.pixels[b][in_b]


def follow(frames: Sequence[Frame], mask: bytes) -> Burst | None:
    """Frames out of order, or of another size than the first, are left out."""
    if not frames or min(frames[0].grey.shape) < _LEAST_SIDE_PX:
        return None
    first, (height, width) = frames[0].grey, frames[0].grey.shape
    camera = Camera(
        Pinhole(width, height, _FOCAL_WIDTHS * width, _FOCAL_WIDTHS * width, width / 2, height / 2)
    )
    tracks, factor = Tracks(camera, CORNERS), shrink_factor(camera)
    tracks.avoid(mask)
    stamps_ns, ids, pixels, turns_rad = list[int](), list[np.ndarray](), [], []
    before, bare = None, False
    for frame in frames:
        if stamps_ns and (frame.stamp_ns <= stamps_ns[-1] or frame.grey.shape != first.shape):
            continue
        after = _small(frame.grey)
        tracks.follow(
            frame.grey, frame.stamp_ns, np.eye(3) if before is None else _turn_between(before, after)
        )
        turns_rad.append(tracks.seeming_turn()[2])
        if len(ids) % PINNED_EVERY == 0:
            tracks.refresh()
        before, bare = after, tracks.bare if before is None else bare
        stamps_ns.append(frame.stamp_ns)
        ids.append(tracks.table["id"].copy())
        pixels.append(tracks.table["pixel"] * factor)
    return Burst(
        np.array(stamps_ns), ids, pixels, np.array(turns_rad)[1:], camera.pinhole, factor, first, bare
    )


def _small(grey: np.ndarray) -> np.ndarray:
    while grey.shape[1] > 2 * _SMALL_PX:
        grey = cv2.pyrDown(grey)
    return cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1.0)


def _turn_between(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """camera_from_previous, roughly: from where the middle of one picture lies in the next."""
    height, width = before.shape
    top, left = height // 4, width // 4
    scores = cv2.matchTemplate(after, before[top:-top, left:-left], cv2.TM_CCOEFF_NORMED)
    rows, columns = np.ogrid[-top : top + 1, -left : left + 1]
    scores -= np.hypot(rows, columns) / width  # window bays repeat: of two alike, the nearer
    row, column = np.subtract(np.unravel_index(scores.argmax(), scores.shape), (top, left))
    return exp(np.array([-row, column, 0.0]) / (_FOCAL_WIDTHS * width))
