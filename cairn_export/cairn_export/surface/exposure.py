"""Evens out the photos: a gain for each photo and channel, and one vignette for the lens."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, diags

from cairn_export.surface.views import View

_DARKEST, _BRIGHTEST = 12, 248  # beyond these, levels say little of exposure
_SAME = 0.1  # in log brightness: two photos that differ by more show different things
_MAX_SAMPLES = 200_000


class Exposure(NamedTuple):
    gains: np.ndarray  # (views, 3): what each photo's middle is multiplied by
    vignette: float  # the log of what its corners are multiplied by besides
    agreement: np.ndarray  # for each node of each view in turn: near 0 for a passer-by or a glint


def even_out(views: list[View], node_rgb: np.ndarray) -> Exposure:
    """All photos should give each node one colour, and on the whole the map's: `node_rgb`, or 0."""
    owners = np.repeat(np.arange(len(views)), [len(view.nodes) for view in views])
    nodes, rgb, off_axis, clear, worth = (
        np.concatenate([getattr(view, name) for view in views])
        for name in ("nodes", "rgb", "off_axis", "clear", "worth")
    )
    logs = np.log(rgb + np.float32(4))
    mapped_rgb = node_rgb.astype(np.float32)[nodes]
    node_count = len(node_rgb)
    lit = clear & (rgb.max(1) > _DARKEST) & (rgb.max(1) < _BRIGHTEST)
    fitted = np.flatnonzero(lit & (nodes % (1 + len(nodes) // _MAX_SAMPLES) == 0))
    shifts, vignette = _fit(owners[fitted], nodes[fitted], off_axis[fitted], logs[fitted], len(views))
    evened = logs + shifts[owners] + np.float32(vignette) * off_axis[:, None]
    if (mapped := lit & (mapped_rgb.min(1) > _DARKEST)).any():
        shifts += np.median((np.log(mapped_rgb[mapped] + 4.0) - evened[mapped])[::7], axis=0)
    agreement = np.ones(len(nodes), np.float32)
    for _ in range(3):
        weights = agreement * np.sqrt(worth) * (clear + 1e-3)
        usual = np.column_stack([np.bincount(nodes, weights * channel, node_count) for channel in evened.T])
        usual = usual / (np.bincount(nodes, weights, node_count)[:, None] + 1e-12)
        agreement = _likeness(evened - usual.astype(np.float32)[nodes], 2 * _SAME)
    return Exposure(np.exp(shifts), vignette, agreement)


def _fit(
    owners: np.ndarray, nodes: np.ndarray, off_axis: np.ndarray, logs: np.ndarray, count: int
) -> tuple[np.ndarray, float]:
    """Robust least squares in the logs, with the nodes' own colours eliminated."""
    if not len(nodes):
        return np.zeros((count, 3), np.float32), 0.0
    rows, ones = np.arange(len(nodes)), np.ones(len(nodes))
    places = (np.tile(rows, 2), np.append(owners, np.full(len(nodes), count)))
    terms = csr_matrix((np.append(ones, off_axis), places), (len(nodes), count + 1))
    of_node, weights = csr_matrix((ones, (rows, nodes))), ones
    for _ in range(3):
        weighted = diags(weights) @ of_node
        means = diags(1 / (of_node.T @ weights + 1e-9)) @ weighted.T
        normal = (terms.T @ diags(weights) @ terms - (terms.T @ weighted) @ (means @ terms)).toarray()
        spread = logs - of_node @ (means @ logs)
        solved = -np.linalg.solve(normal + 0.01 * np.eye(count + 1), terms.T @ (weights[:, None] * spread))
        evened = logs + terms @ solved
        weights = _likeness(evened - of_node @ (means @ evened), _SAME) ** 0.5
    return solved[:-1].astype(np.float32), float(np.clip(solved[-1].mean(), -0.2, 1.0))


def _likeness(differences: np.ndarray, scale: float) -> np.ndarray:
    return 1 / (1 + np.einsum("ij,ij->i", differences, differences) / (3 * scale**2)) ** 2
