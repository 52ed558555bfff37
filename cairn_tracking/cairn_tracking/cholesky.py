"""The Cholesky factor of a whole flight's Hessian, in dense tiles of 8 x 8.

SciPy has only an LU, which with its input takes four times the memory. So that one is run on the pattern of
the tiles alone, for an order in which they fill in little.
"""

import math

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import SuperLU, splu

from cairn_core.jit import kernel
from cairn_tracking.corrections import CORRECTIONS
from cairn_tracking.hessian import Hessian
from cairn_tracking.state import CHANGE

_SIDE = 8
_LANES = np.array([*range(6), *range(7, CHANGE), 6])  # pose and offset, all that tracks touch, share a tile


def symmetric_lu(matrix: scipy.sparse.sparray) -> SuperLU:
    """Of one that is positive definite, and so needs no pivoting."""
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})


class Cholesky:
    def __init__(self, hessian: Hessian):
        """Raises LinAlgError unless it is positive definite."""
        nodes, unknowns = np.divmod(np.arange(hessian.size) + CHANGE - CORRECTIONS, CHANGE)
        tiles, lanes = np.divmod(CHANGE * nodes + _LANES[unknowns], _SIDE)
        pattern = _pattern(hessian, tiles)
        ranks = symmetric_lu(pattern).perm_c
        starts, below = _filled(pattern, ranks)
        self._places, self._size = _SIDE * ranks[tiles] + lanes, _SIDE * len(ranks)
        self._tiles = starts, below, np.zeros((len(below), _SIDE, _SIDE))
        spare, lanes = np.divmod(np.setdiff1d(np.arange(self._size), self._places), _SIDE)
        self._tiles[2][starts[spare], lanes, lanes] = 1.0
        for part in hessian.parts:
            _add_lower(self._places[part.rows], self._places[part.columns], part.values, *self._tiles)
        if not _factorise(*self._tiles):
            raise np.linalg.LinAlgError("The Hessian is not positive definite.")

    def solve(self, target: np.ndarray) -> np.ndarray:
        """For a vector, or for each column."""
        if target.ndim > 1:
            return np.apply_along_axis(self.solve, 0, target)
        vector = np.zeros(self._size)
        vector[self._places] = target
        _substitute(*self._tiles, vector)
        return vector[self._places]


def _pattern(hessian: Hessian, tiles: np.ndarray) -> scipy.sparse.csr_array:
    """A positive definite matrix with a cell for each tile."""
    count = tiles.max() + 1

    def incidence(unknowns: np.ndarray) -> scipy.sparse.csr_array:
        table = (
            np.ones(unknowns.size),
            tiles[unknowns].ravel(),
            np.arange(0, unknowns.size + 1, unknowns.shape[1]),
        )
        return scipy.sparse.csr_array(table, (len(unknowns), count))

    met = scipy.sparse.csr_array((count, count))
    for part in hessian.parts:
        met += incidence(part.rows).T @ incidence(part.columns)
    return (met + met.T).sign() + count * scipy.sparse.eye_array(count)


def _filled(pattern: scipy.sparse.csr_array, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first tile of each of the factor's columns, which is on the diagonal; and the row of each tile."""
    met = np.split(ranks[pattern.indices].astype(np.int64), pattern.indptr[1:-1])
    columns = [met[tile] for tile in np.argsort(ranks)]
    for column, rows in enumerate(columns):
        columns[column] = rows = np.unique(rows[rows >= column])
        if len(rows) > 1:  # the first below the diagonal inherits the rest
            columns[rows[1]] = np.concatenate([columns[rows[1]], rows[1:]])
    return np.cumsum([0, *map(len, columns)]), np.concatenate(columns)


@kernel
def _add_lower(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    below: np.ndarray,
    tiles: np.ndarray,
) -> None:
    at = 0
    for n in range(len(values)):
        mirrored = rows[n, 0] != columns[n, 0]
        for i in range(values.shape[1]):
            for j in range(values.shape[2] if mirrored else i + 1):
                row, column = max(rows[n, i], columns[n, j]), min(rows[n, i], columns[n, j])
                first, end = starts[column // _SIDE], starts[column // _SIDE + 1]
                if not (first <= at < end and below[at] == row // _SIDE):
                    at = first + np.searchsorted(below[first:end], row // _SIDE)
                tiles[at, row % _SIDE, column % _SIDE] += values[n, i, j]


@kernel
def _factorise(starts: np.ndarray, below: np.ndarray, tiles: np.ndarray) -> bool:
    """In place: each column of tiles is finished, and then taken from the later ones."""
    rows, cells = tiles.reshape(-1, _SIDE), tiles.reshape(-1, _SIDE * _SIDE)
    for column in range(len(starts) - 1):
        first, end = starts[column], starts[column + 1]
        panel = rows[_SIDE * first : _SIDE * end]
        for i in range(len(panel)):
            for j in range(min(i + 1, _SIDE)):
                left = panel[i, j]
                for k in range(j):
                    left -= panel[i, k] * panel[j, k]
                if i == j and not left > 0.0:
                    return False
                panel[i, j] = math.sqrt(left) if i == j else left / panel[j, j]
        for later in range(first + 1, end):
            products = np.dot(rows[_SIDE * later : _SIDE * end], tiles[later].T).reshape(-1, _SIDE * _SIDE)
            at = starts[below[later]]
            for n in range(len(products)):
                while below[at] < below[later + n]:
                    at += 1
                target, product = cells[at], products[n]
                for k in range(_SIDE * _SIDE):
                    target[k] -= product[k]
    return True


@kernel
def _substitute(starts: np.ndarray, below: np.ndarray, tiles: np.ndarray, vector: np.ndarray) -> None:
    """In place: forward through the factor, and back through its transpose."""
    parts = vector.reshape(-1, _SIDE)
    for column in range(len(parts)):
        own, root = parts[column], tiles[starts[column]]
        for i in range(_SIDE):
            for j in range(i):
                own[i] -= root[i, j] * own[j]
            own[i] /= root[i, i]
        for at in range(starts[column] + 1, starts[column + 1]):
            for i in range(_SIDE):
                total = 0.0
                for j in range(_SIDE):
                    total += tiles[at, i, j] * own[j]
                parts[below[at], i] -= total
    for column in range(len(parts) - 1, -1, -1):
        own, root = parts[column], tiles[starts[column]]
        for at in range(starts[column] + 1, starts[column + 1]):
            for i in range(_SIDE):
                known = parts[below[at], i]
                for j in range(_SIDE):
                    own[j] -= tiles[at, i, j] * known
        for i in range(_SIDE - 1, -1, -1):
            own[i] /= root[i, i]
            for j in range(i):
                own[j] -= root[i, j] * own[i]
