"""Solves the normal equations of an adjustment, round after round."""

import numpy as np
import scipy.linalg

from cairn_tracking.cholesky import Cholesky
from cairn_tracking.hessian import Hessian

_MOST_DENSE = 1000  # unknowns, or about 60 keyframes
_MOST_STEPS = 8
_LEFT_OF_COST, _LEFT_SHARE = 0.01, 1e-5  # what further steps could still gain


class Solver:
    """A flight's Hessian is sparse, and its factor fills in with each pass over a wall. It changes little
    between rounds, so one factor serves the later ones as a preconditioner."""

    def __init__(self) -> None:
        self.factor: Cholesky | None = None

    def solve(self, hessian: Hessian, target: np.ndarray) -> np.ndarray | None:
        """None if the Hessian is not positive definite."""
        try:
            if hessian.size <= _MOST_DENSE:
                root = scipy.linalg.cho_factor(hessian.dense().T, overwrite_a=True, check_finite=False)
                return scipy.linalg.cho_solve(root, target, check_finite=False)
            if self.factor and (step := _conjugate_gradients(hessian, target, self.factor)) is not None:
                return step
            self.factor = None  # there is no room for two
            self.factor = Cholesky(hessian)
        except np.linalg.LinAlgError:
            return None
        return self.factor.solve(target)


def _conjugate_gradients(hessian: Hessian, target: np.ndarray, factor: Cholesky) -> np.ndarray | None:
    """None if it is slow to converge. SciPy's stops by the plain residual, in which no bending shows."""
    step, left = np.zeros_like(target), target.copy()
    way = guess = factor.solve(left)
    enough = max(_LEFT_OF_COST, _LEFT_SHARE * (gain := left @ guess))
    for _ in range(_MOST_STEPS):
        pushed = hessian @ way
        length = gain / (way @ pushed)
        step, left = step + length * way, left - length * pushed
        guess = factor.solve(left)
        before, gain = gain, left @ guess
        if gain < enough:
            return step
        way = guess + gain / before * way
    return None
