"""A neighbour's brightness at the reference's pixels, summed over cells of 2 x 2.

Images are laid out so that all but one gather vectorises: the reference as four planes, one for each pixel
of a cell, and the neighbour with the four taps of a bilinear sample in one word.
"""

import numpy as np

from cairn_core.bilinear import blend
from cairn_core.jit import kernel, lean_kernel

# The planes of the sums: each cell's means. r is the residual, and g its slope along the label.
R, R_R, G, G_G, G_R, GREY_R, FIRST_R = range(7)
SUMS = 7


def by_cell(images: np.ndarray) -> np.ndarray:
    """(N, 2 H, 2 W) to (H, 4, N, W) float32."""
    count, height, width = images.shape
    cells = images.reshape(count, height // 2, 2, width // 2, 2).transpose(1, 2, 4, 0, 3)
    return np.ascontiguousarray(cells, np.float32).reshape(height // 2, 4, count, width // 2)


@kernel
def taps_of(grey: np.ndarray) -> np.ndarray:
    """Each pixel with those right of and below it, low byte first; 0 on the rim, and if any is unseen."""
    height, width = grey.shape
    taps = np.zeros((height + 1, width + 1), np.uint32)
    for y in range(height - 1):
        upper, lower, out = grey[y], grey[y + 1], taps[y + 1, 1:]
        for x in range(width - 1):
            a, b = np.uint32(upper[x]), np.uint32(upper[x + 1])
            c, d = np.uint32(lower[x]), np.uint32(lower[x + 1])
            out[x] = np.uint32(a | b << 8 | c << 16 | d << 24) if min(min(a, b), min(c, d)) else np.uint32(0)
    return taps


@kernel
def compare(
    ours: np.ndarray,
    taps: np.ndarray,
    gain: np.float32,
    labels: np.ndarray,
    h: np.ndarray,
    e: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The neighbour sees pixel p at H (p + label e). `ours` is grey and its two slopes, `by_cell`."""
    height, width = labels.shape
    h00, h01, h02, h10, h11, h12 = h[0, 0], h[0, 1], h[0, 2], h[1, 0], h[1, 1], h[1, 2]
    h20, h21, h22, e0, e1, e2 = h[2, 0], h[2, 1], h[2, 2], e[0], e[1], e[2]
    last_x, last_y = np.float32(taps.shape[1] - 1), np.float32(taps.shape[0] - 1)
    zero, quarter, half, one = np.float32(0), np.float32(0.25), np.float32(0.5), np.float32(1)
    flat, stride = taps.ravel(), taps.shape[1]
    places, words = np.empty(width, np.uint32), np.empty(width, np.uint32)
    across, down = np.empty(width, np.float32), np.empty(width, np.float32)
    along_x, along_y = np.empty(width, np.float32), np.empty(width, np.float32)
    r, g = np.empty((4, width), np.float32), np.empty((4, width), np.float32)
    columns = np.empty(width, np.float32)  # converting a 64-bit counter in the loops would halve their speed
    for x in range(width):
        columns[x] = 2 * x
    for y in range(height):
        label = labels[y]
        for x in range(width):
            nearer = one / max(one + label[x] * e2, quarter)
            along_x[x] = (e0 - (columns[x] + half) * e2) * nearer
            along_y[x] = (e1 - (np.float32(2 * y) + half) * e2) * nearer
        for pixel in range(4):
            left, top = np.float32(pixel % 2), np.float32(2 * y + pixel // 2)
            for x in range(width):
                u, v, w = columns[x] + left + label[x] * e0, top + label[x] * e1, one + label[x] * e2
                scale = one / max(h20 * u + h21 * v + h22 * w, np.float32(1e-3))
                column = min(max(zero, (h00 * u + h01 * v + h02 * w) * scale + one), last_x)
                row = min(max(zero, (h10 * u + h11 * v + h12 * w) * scale + one), last_y)
                whole_x, whole_y = np.int32(column), np.int32(row)
                places[x] = np.int32(whole_y * np.int32(stride)) + whole_x
                across[x], down[x] = column - np.float32(whole_x), row - np.float32(whole_y)
            for x in range(width):
                words[x] = flat[places[x]]
            grey, slope_x, slope_y = ours[y, pixel, 0], ours[y, pixel, 1], ours[y, pixel, 2]
            # An unseen pixel gets no slope, and a residual that no offset in brightness explains.
            residual, slope, unseen = r[pixel], g[pixel], np.float32(200 * (pixel // 2) - 100)
            for x in range(width):
                seen = (words[x] != 0) & (grey[x] > zero)
                residual[x] = gain * blend(words[x], across[x], down[x]) - grey[x] if seen else unseen
                slope[x] = slope_x[x] * along_x[x] + slope_y[x] * along_y[x] if seen else zero
        _mean(r, sums[R, y])
        _mean(g, sums[G, y])
        _mean_product(r[0], r[1], r[2], r[3], r, sums[R_R, y])
        _mean_product(g[0], g[1], g[2], g[3], g, sums[G_G, y])
        _mean_product(g[0], g[1], g[2], g[3], r, sums[G_R, y])
        _mean_product(ours[y, 0, 0], ours[y, 1, 0], ours[y, 2, 0], ours[y, 3, 0], r, sums[GREY_R, y])
        for x in range(width):
            sums[FIRST_R, y, x] = r[0, x]


@lean_kernel
def _mean(values: np.ndarray, out: np.ndarray) -> None:
    for x in range(len(out)):
        out[x] = np.float32(0.25) * (values[0, x] + values[1, x] + values[2, x] + values[3, x])


@lean_kernel
def _mean_product(
    a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for x in range(len(out)):
        total = a[x] * values[0, x] + b[x] * values[1, x] + c[x] * values[2, x] + d[x] * values[3, x]
        out[x] = np.float32(0.25) * total
