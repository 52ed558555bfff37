"""Solves the normal equations of an adjustment, round after round."""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

_MOST_STEPS = 8
_LEFT_OF_COST, _LEFT_SHARE = 0.01, 1e-5  # what further steps could still gain


class Solver:
    """A flight's Hessian is sparse, and its factor fills in with each pass over a wall. It changes little
    between rounds, so the first factor serves the later ones as a preconditioner."""

    def __init__(self) -> None:
        self.first: scipy.sparse.linalg.SuperLU | None = None

    def solve(self, hessian: Any, target: np.ndarray, damping: float) -> np.ndarray | None:
        """None if the damped Hessian is not positive definite."""
        padding = damping * hessian.diagonal() + 1e-6
        try:
            if isinstance(hessian, np.ndarray):
                padded = hessian + np.diag(padding)
                root = scipy.linalg.cho_factor(padded, overwrite_a=True, check_finite=False)
                return scipy.linalg.cho_solve(root, target, check_finite=False)
            if (
                self.first
                and (step := _conjugate_gradients(hessian, padding, target, self.first)) is not None
            ):
                return step
            padded = (hessian + scipy.sparse.diags_array(padding)).tocsc()
            factor = scipy.sparse.linalg.splu(padded, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        except (np.linalg.LinAlgError, RuntimeError):
            return None
        self.first = self.first or factor
        return factor.solve(target)


def _conjugate_gradients(
    hessian: Any, padding: np.ndarray, target: np.ndarray, factor: Any
) -> np.ndarray | None:
    """None if it is slow to converge. SciPy's stops by the plain residual, in which no bending shows."""
    step, left = np.zeros_like(target), target.copy()
    way = guess = factor.solve(left)
    enough = max(_LEFT_OF_COST, _LEFT_SHARE * (gain := left @ guess))
    for _ in range(_MOST_STEPS):
        pushed = hessian @ way + padding * way
        length = gain / (way @ pushed)
        step, left = step + length * way, left - length * pushed
        guess = factor.solve(left)
        before, gain = gain, left @ guess
        if gain < enough:
            return step
        way = guess + gain / before * way
    return None
