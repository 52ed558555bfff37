"""The lossless depth codec of compressedDepth: A. Wilson, Fast Lossless Depth Image Compression, ISS 2017.

After the size come numbers: a count of zeros, a count of other pixels, the steps between those; and again.
"""

import struct

import numpy as np

from cairn_core.errors import InputError
from cairn_core.limits import check_pixels

_SIZE = struct.Struct("<II")
_MOST_NIBBLES = 10  # of a 32-bit number


def decode_rvl(data: bytes) -> np.ndarray:
    """(H, W) uint16."""
    try:
        width, height = _SIZE.unpack_from(data)
        check_pixels(width, height)
        numbers = _numbers(np.frombuffer(data, "<u4", (len(data) - _SIZE.size) // 4, _SIZE.size))
        starts, end = _runs(numbers, width * height)
        counts_at = np.column_stack([starts, starts + 1]).ravel()
        zigzag = np.delete(numbers[:end], counts_at)
        values = np.zeros(width * height, np.uint16)
        values[np.repeat(np.tile([False, True], len(starts)), numbers[counts_at])] = np.cumsum(
            (zigzag >> 1) ^ -(zigzag & 1), dtype=np.uint16
        )
    except (struct.error, ValueError, IndexError) as error:
        raise InputError(
            f"A depth image of {len(data)} bytes is no whole RVL. Check the camera's link, or record it raw."
        ) from error
    return values.reshape(height, width)


def _numbers(words: np.ndarray) -> np.ndarray:
    """Each nibble of a word, from its top, has a number's next three bits, and a fourth if more follow."""
    pairs = words.astype(">u4").view(np.uint8)
    nibbles = np.column_stack([pairs >> 4, pairs & 15]).ravel()
    ends = np.flatnonzero(nibbles < 8)
    numbers = nibbles[ends].astype(np.int32)
    longer, at = np.arange(len(ends)), ends
    for _ in range(_MOST_NIBBLES):
        more = np.flatnonzero((nibbles[at - 1] >= 8) & (at > 0))
        longer, at = longer[more], at[more] - 1
        numbers[longer] = numbers[longer] << 3 | nibbles[at] & 7
    return numbers


def _runs(numbers: np.ndarray, pixels: int) -> tuple[np.ndarray, int]:
    """Where each pair of counts is, and where the last run ends."""
    counts, starts, at = numbers.view(np.uint32).data, [], 0
    while pixels > 0:
        starts.append(at)
        pixels -= counts[at] + counts[at + 1]
        at += 2 + counts[at + 1]
    if pixels or not starts:
        raise ValueError("the runs do not fill the image")
    return np.array(starts), at
