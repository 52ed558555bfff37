"""Pruning the disks that spoil the pictures, and splitting those too coarse for them."""

import numpy as np

from cairn_fusion.refinement.disks import Disks
from cairn_render.gradients import NORMAL, POSITION, RADIUS

_LEAST_VIEWS = 3
_HARMFUL = 100.0  # the loss saved at each of its pixels; a hole counts as loss, so pruning opens none
_SPLIT_SHARE = 0.3  # of all disks at the most, those with the most loss first
_COARSE_PX = 1.1  # in radius; smaller disks would split into some that are drawn no smaller
_SURE_RADII = 0.4  # the most sigma: splitting a disk of doubtful depth only multiplies the doubt
_MOST_RELIEF = 0.6  # where the surface bends more, the children would lie off it
_CHILDREN, _CHILD_RADII, _CHILD_OFFSET_RADII = 3, 0.7, 0.42
_STAGGER_RADII = 0.02  # between their planes, so that every view agrees which is on top


def prune_and_split(disks: Disks, random: np.random.Generator) -> tuple[int, int]:
    """By the sums in the disks' states. Returns how many were pruned and how many split."""
    pruned, split = _chosen(disks.state, disks.table[:, RADIUS])
    counts = np.where(split, _CHILDREN, ~pruned)
    disks.repeat(counts)
    _spread(disks, np.flatnonzero(np.repeat(split, counts)), random)
    return int(pruned.sum()), int(split.sum())


def _chosen(state: np.ndarray, radii_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of those to prune, and of those to split."""
    judged = (state["free"] > 0) & (state["views"] >= _LEAST_VIEWS)
    pruned = judged & (state["harm"] > _HARMFUL * state["pixels"])
    coarse = (radii_m > _COARSE_PX * state["pixel_m"]) & (state["sigma_m"] < _SURE_RADII * radii_m)
    losses = np.where(judged & ~pruned & coarse & (state["relief"] < _MOST_RELIEF), state["loss"], 0)
    return pruned, losses > np.quantile(losses, 1 - _SPLIT_SHARE)


def _spread(disks: Disks, children: np.ndarray, random: np.random.Generator) -> None:
    """Siblings are copies of their parent, in consecutive rows."""
    table, state = disks.table, disks.state
    normals = table[children[::_CHILDREN], None, NORMAL:RADIUS]
    across = np.cross(normals, random.normal(size=normals.shape))
    across /= np.linalg.norm(across, axis=2, keepdims=True)
    turns = 2 * np.pi * np.arange(_CHILDREN)[:, None] / _CHILDREN
    offsets = _CHILD_OFFSET_RADII * (np.cos(turns) * across + np.sin(turns) * np.cross(normals, across))
    offsets += _STAGGER_RADII * np.linspace(-0.5, 0.5, _CHILDREN)[:, None] * normals
    offsets_m = offsets.reshape(-1, 3) * table[children, RADIUS, None]
    table[children, POSITION:NORMAL] += offsets_m
    table[children, RADIUS] *= _CHILD_RADII
    state["home_m"][children] += offsets_m
    state["radius_m"][children] = table[children, RADIUS]
    for moment in ("mean", "square", "weight"):
        state[moment][children] = 0
