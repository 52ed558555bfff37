"""Interpolation that vectorises, once a sample's four pixels have been gathered into one word."""

import numpy as np

from cairn_core.jit import kernel


@kernel
def blend(word: np.uint32, across: np.float32, down: np.float32) -> np.float32:
    """From the low byte up: upper left, upper right, lower left, lower right."""
    a, b = np.float32(np.int32(word & 255)), np.float32(np.int32(word >> 8 & 255))
    c, d = np.float32(np.int32(word >> 16 & 255)), np.float32(np.int32(word >> 24))
    upper = a + across * (b - a)
    return upper + down * (c + across * (d - c) - upper)
