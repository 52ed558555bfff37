"""The rectangles that best describe a ragged mask."""

import cv2
import numpy as np

_ROUNDS = 3


def largest_rectangles(mask: np.ndarray, least_side: float, most: int) -> list[tuple[slice, slice]]:
    """Their rows and columns. Each holds a disk of about `least_side` cells across that is wholly on it."""
    left, found = mask.copy(), []
    for _ in range(most):
        room = cv2.distanceTransform(np.pad(left, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
        row, column = map(int, np.unravel_index(room.argmax(), room.shape))
        reach = int(room[row, column])
        if 2 * reach - 1 < max(least_side, 1):
            break
        worth = np.where(left, np.float32(1), np.float32(-1))  # so an edge follows the bulk of a ragged rim
        rows = slice(row - reach + 1, row + reach)
        for _ in range(_ROUNDS):
            columns = _best_run(worth[rows].sum(0), column)
            rows = _best_run(worth[:, columns].sum(1), row)
        found.append((rows, columns))
        left[rows, columns] = False
    return found


def _best_run(worth: np.ndarray, seed: int) -> slice:
    """The run through the seed with the greatest sum."""
    before, after = worth[seed::-1].cumsum().argmax(), worth[seed:].cumsum().argmax()
    return slice(seed - int(before), seed + int(after) + 1)
