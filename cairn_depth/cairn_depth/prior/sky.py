"""The sky, told by the picture and the up direction: some networks give it the depth of a wall."""

import cv2
import numpy as np

from cairn_depth.prior.picture import Picture, grown, spread

_EDGE_LEVELS = 14  # of any colour, within 3 x 3 pixels
_TINT_LEVELS = 10  # between red and blue
_BRIGHT = 0.65  # in blue, as a share of the picture's highlights
_HORIZON_SINE = -0.035  # from a height, the skyline lies a little below the level
_GROUNDED_SINE = -0.07
_GROUNDED_SHARE = 0.05
_ROOFED_SHARE = 0.95


def sky(picture: Picture, measured: np.ndarray) -> np.ndarray:
    """All that might be sky, with a margin: a hole in a wall is the lesser harm.

    An area of one colour is cleared by being warm, by reaching below the horizon, or, unless it is blue, by
    having `measured` pixels above it.
    """
    rays, (red, _, blue) = picture.rays, cv2.split(picture.rgb.astype(np.int16))
    rise = rays @ picture.up.astype(np.float32) / np.sqrt(np.einsum("ijk,ijk->ij", rays, rays))
    is_blue, is_warm = blue - red > _TINT_LEVELS, red - blue > _TINT_LEVELS
    bright = blue > _BRIGHT * np.percentile(picture.rgb[::4, ::4], 99)
    suspect = (rise > _HORIZON_SINE) & ~is_warm & (bright | picture.blank) & ~measured

    turns = picture.quarter_turns
    roofed = np.rot90(np.logical_or.accumulate(np.rot90(measured, turns)), -turns) & ~is_blue
    even = np.maximum.reduce(cv2.split(spread(picture.rgb))) < _EDGE_LEVELS
    count, areas = cv2.connectedComponents(even.view(np.uint8), connectivity=4)
    sizes = np.bincount(areas.ravel(), minlength=count)
    cleared = np.bincount(areas[rise < _GROUNDED_SINE], minlength=count) > _GROUNDED_SHARE * sizes
    cleared |= np.bincount(areas[roofed], minlength=count) > _ROOFED_SHARE * sizes
    wall = even & cleared[areas]
    return grown(suspect & np.where(even, ~wall, ~roofed & ~grown(wall, 1)), 1)
