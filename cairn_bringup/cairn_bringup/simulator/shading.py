"""The colour that a ray sees: the sky, or a face's texture through a trilinear filter."""

import numpy as np

from cairn_core.jit import kernel

SKY = -1
# A colour is one integer with 16 bits each for red, blue and green, so that one product scales all three.
_LANES = 0x00FF_00FF_00FF
_HALF = 0x0080_0080_0080
# At the horizon and the zenith.
BLUE_SKY = (208 | 238 << 16 | 222 << 32, 96 | 216 << 16 | 148 << 32)
WHITE_SKY = (232 | 236 << 16 | 234 << 32, 246 | 249 << 16 | 247 << 32)


@kernel
def shade(
    hits: np.ndarray,
    shares: np.ndarray,
    directions: np.ndarray,
    pixel_rad: float,
    bounds: np.ndarray,
    textures: tuple,
    rgb: np.ndarray,
) -> None:
    """Colour a tile. Each face is sampled at the pixel's centre, and weighted by its share of the rays."""
    texels, levels, texel_m, axes, sky = textures
    pixels = len(rgb)
    samples = len(hits) // pixels
    for pixel in range(pixels):
        total, counted, i = 0, 0, pixel
        while counted < samples:
            face, share = hits[i], shares[i]
            counted, i = counted + share, i + pixels
            if not share:
                continue
            if face == SKY:
                total += share * _sky(sky, directions[0, pixel], directions[1, pixel], directions[2, pixel])
                continue
            a, b, c = np.uint64(axes[face, 0]), np.uint64(axes[face, 1]), np.uint64(axes[face, 2])
            slant = 1 / max(abs(directions[c, pixel]), 1e-6)
            depth, low_a, low_b = abs(bounds[face, 0, c]) * slant, bounds[face, 0, a], bounds[face, 0, b]
            u = (depth * directions[a, pixel] - low_a) / (bounds[face, 1, a] - low_a)
            v = (depth * directions[b, pixel] - low_b) / (bounds[face, 1, b] - low_b)
            footprint, level = depth * pixel_rad * (1 + slant) / (2 * texel_m[face]), 0
            while footprint >= 2 and level < levels.shape[1] - 2:
                footprint, level = footprint / 2, level + 1
            fine = _bilinear(texels, levels, face, level, u, v)
            coarse = _bilinear(texels, levels, face, level + 1, u, v)
            total += share * _mix(fine, coarse, min(max(footprint - 1, 0.0), 1.0))
        for channel, shift in enumerate((0, 32, 16)):
            rgb[pixel, channel] = int((total >> shift & 0xFFFF) / samples + 0.5)


@kernel
def _sky(sky: tuple, x: float, y: float, z: float) -> int:
    rise = max(z, 0.0) / np.sqrt(x * x + y * y + z * z)
    return _mix(sky[0], sky[1], rise * (2 - rise))


@kernel
def _bilinear(texels: np.ndarray, levels: np.ndarray, face: int, level: int, u: float, v: float) -> int:
    first, width, height = levels[face, level, 0], levels[face, level, 1], levels[face, level, 2]
    x, y = min(max(u * width - 0.5, 0.0), width - 1.0), min(max(v * height - 0.5, 0.0), height - 1.0)
    column, row = int(x), int(y)
    at, right, up = first + row * width + column, int(column < width - 1), width * (row < height - 1)
    below = _mix(_texel(texels, at), _texel(texels, at + right), x - column)
    above = _mix(_texel(texels, at + up), _texel(texels, at + up + right), x - column)
    return _mix(below, above, y - row)


@kernel
def _texel(texels: np.ndarray, index: int) -> int:
    texel = texels[np.uint64(index)] & 0xFFFFFF
    return (texel | texel << 24) & _LANES


@kernel
def _mix(first: int, second: int, share: float) -> int:
    weight = int(share * 256 + 0.5)
    return (first * (256 - weight) + second * weight + _HALF) >> 8 & _LANES
