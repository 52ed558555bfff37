"""Makes a height field's steps sharp and straight where they run level or plumb. Lengths are in cells.

Each row's steps are chained into lines, and the cells beside a line take the height from just beyond its
ragged band. Doing so along the rows and then along the columns squares the corners. An arch gives no line.
"""

import cv2
import numpy as np

from cairn_core.jit import kernel

_MIN_STEP = 2.0
_WANDER = 3.0  # how far a step may stray from its line
_BAND = 5
_MAX_GAP = 12
_MIN_LENGTH = 7
_MAX_SLANT = 0.12
_MAX_OBLIQUE = 0.25
_LONG_STRIDE = 4
_COMB = 10  # to either side


def combed(height: np.ndarray) -> np.ndarray:
    """The median along whichever way the edges run nearby, so arches lose their bumps too."""
    return _median_along(height, *_grain(height, 13), 1)


def extruded(height: np.ndarray, gap: float) -> np.ndarray:
    """A far longer median along ledges, and along columns that stand `gap` off their wall."""
    cosine, sine = _grain(height, 31)
    # Stereo is unsure of the depth of a thin ledge, and of how wide a round column is.
    ledge = cv2.morphologyEx(height, cv2.MORPH_TOPHAT, np.ones((21, 1))) > 2 * _MIN_STEP
    way = -(ledge & (cosine < -0.5) & (np.abs(sine) < 0.15)).astype(np.float32)
    along = _median_along(height, way, 0 * way, _LONG_STRIDE)
    height = np.where(np.abs(along - height) < 2 * _MIN_STEP, along, height)
    slim = cv2.morphologyEx(height, cv2.MORPH_TOPHAT, np.ones((1, 71))) > gap
    shafts = cv2.morphologyEx(slim.view(np.uint8), cv2.MORPH_OPEN, np.ones((101, 5)), borderValue=0)
    way = cv2.dilate(shafts, np.ones((1, 41))).astype(np.float32)
    along = cv2.morphologyEx(height, cv2.MORPH_CLOSE, np.ones((1, 11)))  # a highlight leaves a slit
    for stride in (2 * _LONG_STRIDE, 1):
        along = _median_along(along, way, 0 * way, stride)
    tops = cv2.dilate(np.where(shafts, height, np.float32(-1e9)), np.ones((1, 41)))
    flank = slim | (along > tops - gap) & (height < along - gap)
    flank &= height < cv2.dilate(along, np.ones((1, 41))) + 2 * _MIN_STEP  # not a pedestal
    return np.where(flank & (way > 0), along, height)


def find_lines(height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The plumb ones, and the level ones as those of the transposed image. See `_lines`."""
    oblique = _oblique(height)
    return _lines(height, oblique), _lines(np.ascontiguousarray(height.T), oblique.T)


def straightened(height: np.ndarray, rounds: int) -> np.ndarray:
    """`height` has no NaN. A second round finds the short sides that the first has squared."""
    oblique = _oblique(height)
    for _ in range(2 * rounds):
        drawn = _drawn(_lines(height, oblique), height.shape)
        height, oblique = np.ascontiguousarray(_ironed(height, drawn).T), oblique.T
    return height


def _oblique(height: np.ndarray) -> np.ndarray:
    return np.maximum(*(np.abs(_grain(height, side)[1]) for side in (13, 31))) > _MAX_OBLIQUE


def _grain(height: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The cosine and sine of twice the angle of the nearby steps' normal, times how well they agree."""
    x, y = (cv2.Sobel(height, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    size = cv2.magnitude(x, y) + 0.5  # a deep step counts little more than a shallow one
    x, y = x / size, y / size
    cosine, sine, total = (
        cv2.blur(cv2.blur(image, (side, side)), (side, side))
        for image in (x * x - y * y, 2 * x * y, x * x + y * y)
    )
    return cosine / (total + 0.005), sine / (total + 0.005)


def _lines(height: np.ndarray, oblique: np.ndarray) -> np.ndarray:
    """(N, 4): the column before which each lies, its first and last row, and its sign. The longest first."""
    rows, columns, signs, chains = _chained_steps(height).T
    order = np.argsort(chains, kind="stable")
    starts = np.flatnonzero(np.diff(chains[order], prepend=-1))
    counts = np.diff(starts, append=len(order))
    lines = []
    for index in np.argsort(-counts, kind="stable")[: (counts >= _MIN_LENGTH).sum()]:
        members = order[starts[index] : starts[index] + counts[index]]
        row, column = rows[members], columns[members]
        trim = min(len(row) // 5, _BAND)  # corners are rounded
        y, x = (values[trim : len(row) - trim] for values in (row, column))
        if oblique[y.astype(int), x.astype(int)].mean() > 0.3:
            continue
        y = y - y.mean()
        if abs(y @ x) < _MAX_SLANT * (y @ y) and len(row) > 0.5 * (row[-1] - row[0]):
            lines.append((round(np.sort(x)[len(x) // 2] + 0.5), row[0], row[-1], signs[members[0]]))
    return np.array(lines, int).reshape(-1, 4)


def _drawn(lines: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each line's sign, in the cell after it. A short line beside a longer one is a bump in that."""
    drawn = np.zeros(shape, np.int8)
    for column, first, last, sign in lines:
        rows = slice(max(first - _BAND + 1, 0), last + _BAND)
        free = ~(drawn[rows, max(column - _BAND + 1, 0) : column + _BAND] == sign).any(1)
        drawn[rows, column][free] = sign
    return drawn


@kernel
def _chained_steps(height: np.ndarray) -> np.ndarray:
    """(N, 4): the row, column and sign of each step along the rows, and the number of its chain."""
    rows, columns = height.shape
    steps, count = np.empty((rows * (columns // 3 + 1), 4), np.float32), 0
    # The chains that are open, each kept at the column of its mean: number, mean, length and last row.
    open_chains, chains = np.full((2, columns, 4), -1e6), 0
    for row in range(rows):
        line, column = height[row], 2
        while column < columns - 4:
            column += 1
            rise = line[column + 1] - line[column]
            sign = 1.0 if rise > 0 else -1.0
            total = sign * (line[column + 2] - line[column - 1])
            if total < _MIN_STEP or total < 0.6 * sign * (line[column + 3] - line[column - 2]) + 0.1 * total:
                continue
            before = sign * (line[column] - line[column - 1])
            after = sign * (line[column + 2] - line[column + 1])
            if sign * rise < before or sign * rise <= after:
                continue
            before, after = max(before, 0.0), max(after, 0.0)
            at = column + 0.5 + (after - before) / (before + after + sign * rise)
            table, best, best_length = open_chains[int(rise > 0)], -1, 0.0
            for slot in range(max(column - 4, 0), min(column + 6, columns)):
                near = abs(table[slot, 1] - at) <= _WANDER and 0 < row - table[slot, 3] <= _MAX_GAP
                if near and table[slot, 2] > best_length:
                    best, best_length = slot, table[slot, 2]
            if best < 0:
                chain, mean, length = float(chains), at, 1.0
                chains += 1
            else:
                chain, length = table[best, 0], best_length + 1
                mean = table[best, 1] + (at - table[best, 1]) / min(length, 60.0)
                table[best, 3] = -1e6
            slot = int(mean)
            table[slot, 0], table[slot, 1], table[slot, 2], table[slot, 3] = chain, mean, length, row
            steps[count, 0], steps[count, 1], steps[count, 2], steps[count, 3] = row, at, sign, chain
            count += 1
            column += 2
    return steps[:count].astype(np.float64)


@kernel
def _ironed(height: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    ironed, columns = height.copy(), height.shape[1]
    for row in range(height.shape[0]):
        start = 0
        for end in range(1, columns + 1):
            if end < columns and not drawn[row, end]:
                continue
            band = min(_BAND - 1, (end - start - 1) // 2)
            if start > 0:
                ironed[row, start : start + band] = height[row, start + band]
            if end < columns:
                ironed[row, end - 1 - band : end] = height[row, end - 1 - band]
            start = end
    return ironed


@kernel
def _median_along(height: np.ndarray, cosine: np.ndarray, sine: np.ndarray, stride: int) -> np.ndarray:
    (rows, columns), combed = height.shape, height.copy()
    found = np.empty(2 * _COMB + 1, np.float32)
    for row in range(rows):
        for column in range(columns):
            agreement = np.sqrt(cosine[row, column] ** 2 + sine[row, column] ** 2)
            reach = min(int(2 * _COMB * (agreement - 0.25)), _COMB)
            if reach < 1:
                continue
            angle = np.arctan2(sine[row, column], cosine[row, column]) / 2
            along_x, along_y = -np.sin(angle), np.cos(angle)
            if min(abs(along_x), abs(along_y)) < 0.12:
                along_x, along_y = np.rint(along_x), np.rint(along_y)
            else:
                reach = min(reach, 6)  # it may be a curve
            for count in range(2 * reach + 1):
                y = min(max(int(row + stride * (count - reach) * along_y + 0.5), 0), rows - 1)
                x = min(max(int(column + stride * (count - reach) * along_x + 0.5), 0), columns - 1)
                at = count
                while at and found[at - 1] > height[y, x]:
                    found[at] = found[at - 1]
                    at -= 1
                found[at] = height[y, x]
            combed[row, column] = found[reach]
    return combed
