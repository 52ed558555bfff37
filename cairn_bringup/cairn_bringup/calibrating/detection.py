"""Finds the board in a picture, whole or in part, and names its corners by the dots between them."""

from typing import NamedTuple

import cv2
import numpy as np

from cairn_bringup.calibrating import board
from cairn_bringup.calibrating.lattice import LEAST_CORNERS, grow_lattice
from cairn_bringup.calibrating.saddles import find_saddles

_LONGEST_SIDE_PX = 1000  # larger pictures are averaged down, which loses no precision on edges
_SMOOTHING_PX = 0.9
_MOST_SADDLES = 400
_DOTTED_BELOW = 0.45  # a plain middle reads 1, a sharp dot -1, and a smeared one in between
_MISREAD = 0.08  # the share of the squares that may be
_CLEAR_BY = 2  # squares, against the next best place on the board


class Detection(NamedTuple):
    pixels: np.ndarray  # (corners, 2) in the order of `board.CORNERS`; NaN where unseen
    mirrored: bool
    smear: float  # how far the dots have faded, from 0 to 1


def reduction(width: int, height: int) -> int:
    """By how much a picture of this size is shrunk before it is searched."""
    return -(-max(width, height) // _LONGEST_SIDE_PX)


def detect_board(grey: np.ndarray) -> Detection | None:
    factor = reduction(*grey.shape[::-1])
    image = cv2.GaussianBlur(_shrunk(grey, factor).astype(np.float32), (5, 5), _SMOOTHING_PX)
    for coarseness in (2, 1, 4):
        saddles = find_saddles(_shrunk(image, coarseness))
        saddles = saddles[np.argsort(-saddles[:, 2])[:_MOST_SADDLES]]
        saddles[:, :2] = (saddles[:, :2] + 0.5) * coarseness - 0.5
        if found := _name_corners(*grow_lattice(image, saddles)):
            return found._replace(pixels=(found.pixels + 0.5) * factor - 0.5)
    return None


def _shrunk(image: np.ndarray, factor: int) -> np.ndarray:
    if factor == 1:
        return image
    height, width = (max(side // factor, 1) for side in image.shape)
    return cv2.resize(
        image[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA
    )


def _code(dotted: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Two channels of 1 and -1, so that a product counts agreement."""
    return np.dstack([np.where(dotted, 1, -1) * abs(colours), colours]).astype(np.float32)


def _poses() -> list[tuple[np.ndarray, np.ndarray, bool]]:
    """The board in each of the eight ways that it can lie on a grid: its code, its corners, if mirrored."""
    code = _code(board.DOTTED, np.where(board.BLACK, -1, 1))
    ids = np.arange(len(board.CORNERS)).reshape(board.ROWS, board.COLUMNS)
    faces = ((code, ids, False), (code[::-1], ids[::-1], True))
    return [
        (np.rot90(a, turns).copy(), np.rot90(b, turns), flag) for a, b, flag in faces for turns in range(4)
    ]


_POSES = _poses()


def _name_corners(places: np.ndarray, colours: np.ndarray, middles: np.ndarray) -> Detection | None:
    if not (squares := np.count_nonzero(colours)):
        return None
    dotted = (middles < _DOTTED_BELOW) & (colours != 0)
    seen = _code(dotted, colours)
    agreements = [cv2.matchTemplate(seen, code, cv2.TM_CCORR) for code, _, _ in _POSES]
    misread = np.rint(squares - np.array([agreement.ravel() for agreement in agreements]) / 2)
    best, second = np.partition(misread.ravel(), 1)[:2]
    if best > _MISREAD * squares or second < best + _CLEAR_BY:
        return None
    pose, shift = np.unravel_index(misread.argmin(), misread.shape)
    (_, ids, mirrored), (top, left) = _POSES[pose], np.unravel_index(shift, agreements[pose].shape)
    corners = np.empty(ids.size, complex)
    corners[ids] = places[top : top + ids.shape[0], left : left + ids.shape[1]]
    pixels = np.where(np.isnan(corners)[:, None], np.nan, np.column_stack([corners.real, corners.imag]))
    if np.isfinite(corners).sum() < LEAST_CORNERS or not dotted.any():
        return None
    return Detection(pixels, mirrored, max(float(middles[dotted].mean()) + 1, 0) / (_DOTTED_BELOW + 1))
