"""For a frame's short arrays. numpy's own set functions and median take several times as long to begin."""

import numpy as np


def among(ids: np.ndarray, sorted_ids: np.ndarray) -> np.ndarray:
    """`np.isin`."""
    return sorted_ids.searchsorted(ids) < sorted_ids.searchsorted(ids, "right")


def shared(sorted_ids: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows, in each, of those that are in both."""
    rows = among(ids, sorted_ids).nonzero()[0]
    return sorted_ids.searchsorted(ids[rows]), rows


def median(values: np.ndarray) -> float:
    ordered = np.sort(values)
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
