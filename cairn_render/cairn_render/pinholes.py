"""Closing the single pixels that thinning opens, where a surface was only just covered."""

import numpy as np

from cairn_core.jit import kernel
from cairn_render.detail import BLOCK

_THROUGH = np.float32(1.05)  # a pixel so many times as deep as those round it shows another surface


@kernel
def close_pinholes(index: np.ndarray, depth_m: np.ndarray, thinned: np.ndarray) -> None:
    """A pixel that sees through between two neighbours takes after one, if that is of a `thinned` block."""
    width = index.shape[1]
    indices, depths_m = index.reshape(-1), depth_m.reshape(-1)
    for row in range(1, index.shape[0] - 1):
        for pixel in range(row * width + 1, (row + 1) * width - 1):
            at, limit_m = np.uint64(pixel), depths_m[np.uint64(pixel)] / _THROUGH
            for step in (np.uint64(1), np.uint64(width)):
                if max(depths_m[at - step], depths_m[at + step]) < limit_m:
                    for other in (at - step, at + step):
                        if thinned[indices[other] // BLOCK]:
                            indices[at], depths_m[at] = indices[other], depths_m[other]
