"""A flight's Hessian and its tiled factor, against the same matrix built densely by numpy."""

import numpy as np
import pytest

from cairn_tracking.cholesky import Cholesky
from cairn_tracking.hessian import Blocks, Hessian
from cairn_tracking.linear import Solver


def flight(size, seed):
    """A chain of wide factors, and ties between distant unknowns as two blocks and the one between."""
    rng, matrix = np.random.default_rng(seed), np.zeros((size, size))
    chain = np.r_[0 : size - 20 : 10, size - 20][:, None] + np.arange(20)
    ties = rng.permutation(size)[:120].reshape(-1, 12)
    squares = []
    for columns in (chain, ties):
        jacobians = rng.normal(size=(len(columns), 25, columns.shape[1]))
        squares.append(jacobians.swapaxes(1, 2) @ jacobians)
        np.add.at(matrix, (columns[:, :, None], columns[:, None]), squares[-1])
    near, far = np.s_[:5], np.s_[5:]
    parts = [
        (ties[:, a], ties[:, b], squares[1][:, a, b]) for a, b in ((near, near), (near, far), (far, far))
    ]
    blocks = [Blocks(*map(np.ascontiguousarray, part)) for part in [(chain, chain, squares[0]), *parts]]
    return Hessian(size, blocks).damped(0.01), matrix + np.diag(0.01 * matrix.diagonal() + 1e-6)


@pytest.mark.parametrize(("size", "seed"), [(134, 0), (333, 1), (1030, 2)])
def test_blocks_multiply_and_solve_as_their_matrix_does(size, seed):
    hessian, matrix = flight(size, seed)
    targets = np.random.default_rng(seed).normal(size=(2, size))
    assert np.allclose(hessian.dense(), matrix)
    assert np.allclose(hessian @ targets[0], matrix @ targets[0])
    assert np.allclose(Cholesky(hessian).solve(targets.T), np.linalg.solve(matrix, targets.T))


def test_a_factor_serves_a_like_hessian_and_is_replaced_for_an_unlike_one():
    solver, target = Solver(), np.random.default_rng(0).normal(0, 100, 1100)
    first, other = flight(1100, 0)[0], flight(1100, 1)[0]
    factors = []
    for hessian in (first, first.damped(0.01), other):
        step, exact = solver.solve(hessian, target), np.linalg.solve(hessian.dense(), target)
        assert (step - exact) @ (hessian @ (step - exact)) < 1e-4 * (exact @ target)
        factors.append(solver.factor)
    assert factors[0] is factors[1] is not factors[2]


@pytest.mark.parametrize("size", [134, 1100])
def test_a_hessian_that_is_not_positive_definite_gives_no_step(size):
    assert Solver().solve(flight(size, 0)[0].damped(-1.5), np.ones(size)) is None
