"""An adjustment's Hessian, kept as the sum of its factors' blocks.

A flight's is never assembled: as one sparse matrix it would take several times the memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cairn_core.jit import kernel

_LEAST_PADDING = 1e-6


class Blocks(NamedTuple):
    """Each lies on the diagonal, or else stands for its mirror image too."""

    rows: np.ndarray  # (N, height) int64
    columns: np.ndarray  # (N, width) int64
    values: np.ndarray  # (N, height, width)

    @staticmethod
    def of_cells(rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> "Blocks":
        rows, columns = (axis.astype(np.int64).reshape(-1, 1) for axis in (rows, columns))
        return Blocks(rows, columns, values.reshape(-1, 1, 1))


@dataclass(frozen=True)
class Hessian:
    size: int
    parts: Sequence[Blocks]

    def damped(self, damping: float) -> "Hessian":
        """With that share of its diagonal added, and enough to hold an unknown that no factor touches."""
        diagonal, every = np.zeros(self.size), np.arange(self.size)
        for part in self.parts:
            _add_diagonal(*part, diagonal)
        padding = Blocks.of_cells(every, every, damping * diagonal + _LEAST_PADDING)
        return Hessian(self.size, [*self.parts, padding])

    def __matmul__(self, vector: np.ndarray) -> np.ndarray:
        product = np.zeros(self.size)
        for part in self.parts:
            _add_product(*part, vector, product)
        return product

    def dense(self) -> np.ndarray:
        matrix = np.zeros((self.size, self.size))
        for part in self.parts:
            _add_dense(*part, matrix)
        return matrix


@kernel
def _add_diagonal(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, diagonal: np.ndarray) -> None:
    for n in range(len(values)):
        if rows[n, 0] == columns[n, 0]:
            for i in range(values.shape[1]):
                diagonal[rows[n, i]] += values[n, i, i]


@kernel
def _add_product(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, vector: np.ndarray, product: np.ndarray
) -> None:
    for n in range(len(values)):
        mirrored = rows[n, 0] != columns[n, 0]
        for i in range(values.shape[1]):
            total, own = 0.0, vector[rows[n, i]]
            for j in range(values.shape[2]):
                total += values[n, i, j] * vector[columns[n, j]]
                if mirrored:
                    product[columns[n, j]] += values[n, i, j] * own
            product[rows[n, i]] += total


@kernel
def _add_dense(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, matrix: np.ndarray) -> None:
    for n in range(len(values)):
        mirrored = rows[n, 0] != columns[n, 0]
        for i in range(values.shape[1]):
            for j in range(values.shape[2]):
                matrix[rows[n, i], columns[n, j]] += values[n, i, j]
                if mirrored:
                    matrix[columns[n, j], rows[n, i]] += values[n, i, j]
