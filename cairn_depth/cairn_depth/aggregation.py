"""Semi-global matching (Hirschmüller, 2008) along four paths, on the ragged volumes of `matching`."""

import numpy as np

from cairn_core.jit import kernel

STEP_PENALTY = 14
JUMP_PENALTY = 120  # on even brightness; it falls across an edge in the image, where depth edges lie
_NEVER = 10_000


@kernel
def aggregate(volume: np.ndarray, low: np.ndarray, starts: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Each label's cost, summed over the cheapest ways to reach it from the left, right, top and bottom."""
    height, width = low.shape
    total = np.zeros(len(volume), np.int16)
    labels = 0
    for y in range(height):
        for x in range(width):
            labels = max(labels, low[y, x] + np.int64(starts[y * width + x + 1] - starts[y * width + x]))
    jumps = np.empty(256, np.int64)
    for contrast in range(256):
        jumps[contrast] = max(JUMP_PENALTY * 12 // (12 + contrast), 2 * STEP_PENALTY)
    one = np.uint64(1)
    for way in (1, -1):
        # A row for each column's path and a last one for the path along the row, with a label spare each end.
        paths = np.full((width + 1, labels + 2), _NEVER, np.int16)
        least = np.zeros(width + 1, np.int64)
        spans = np.zeros((width + 1, 2), np.uint64)
        for row in range(height):
            y = row if way > 0 else height - 1 - row
            for column in range(width):
                x = column if way > 0 else width - 1 - column
                begin, end = starts[y * width + x], starts[y * width + x + 1]
                first, here = np.uint64(low[y, x]) + one, np.int64(grey[y, x])
                for along_row in range(2):
                    path = np.uint64(width if along_row else x)
                    floor, jump = least[path], 0
                    if along_row and column:
                        jump = jumps[abs(here - grey[y, x - way])]
                    elif not along_row and row:
                        jump = jumps[abs(here - grey[y - way, x])]
                    label, lowest = first, _NEVER
                    below, same = np.int64(paths[path, label - one]), np.int64(paths[path, label])
                    for at in range(begin, end):
                        above = np.int64(paths[path, label + one])
                        reach = min(min(same, floor + jump), min(below, above) + STEP_PENALTY)
                        cost = volume[at] + reach - floor
                        paths[path, label] = cost
                        total[at] += cost
                        lowest, below, same, label = min(lowest, cost), same, above, label + one
                    for stale in range(spans[path, 0], min(first, spans[path, 1])):
                        paths[path, stale] = _NEVER
                    for stale in range(max(label, spans[path, 0]), spans[path, 1]):
                        paths[path, stale] = _NEVER
                    least[path], spans[path, 0], spans[path, 1] = lowest, first, label
    return total


@kernel
def winners(
    total: np.ndarray, volume: np.ndarray, low: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's best label, with a fraction from a parabola, and that label's own cost."""
    height, width = low.shape
    labels, costs = np.empty((height, width), np.float32), np.empty((height, width), np.uint8)
    for y in range(height):
        for x in range(width):
            begin, end = np.int64(starts[y * width + x]), np.int64(starts[y * width + x + 1])
            packed = np.int64(1 << 62)  # the total above, its place below: one min finds both
            for at in range(begin, end):
                packed = min(packed, np.int64(total[np.uint64(at)]) << 40 | at)
            best, fraction = packed & ((1 << 40) - 1), 0.0
            if begin < best < end - 1:
                below, above = total[best - 1] - total[best], total[best + 1] - total[best]
                fraction = 0.5 * (below - above) / max(below + above, 1)
            labels[y, x], costs[y, x] = low[y, x] + best - begin + fraction, volume[best]
    return labels, costs
