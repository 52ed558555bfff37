"""How far the picture moved while the shutter was open, from the picture itself.

A smear of L pixels multiplies the spectrum of every line along the flow by sinc^2(f L). Lines through the
tracks are compared with a table of such spectra. Neither contrast nor the texture's direction enters, and
where noise hides the evidence the picture counts as sharp.
"""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

HARMFUL_PX = 5.0  # beyond it the error of stereo grows fast

_WORSE = 2.0  # than the sharper keyframes nearby
_LONGEST_EXPOSURE_S = 0.05
_MIN_TRACKS = 6
_STRIPED = 0.6  # the share of the change along lines that a shift of the next line explains
_SHRINK = 3
_SAMPLES = 96  # along a line, a pixel apart
_BINS = slice(2, 32)  # the window leaks into lower frequencies, and JPEG eats the higher
_LENGTHS_PX = np.append(0.0, np.geomspace(2.0, 48.0, 27))
_DOUBT = 0.006  # a shorter smear that fits worse by less than this, in log power squared, is preferred


def too_blurred(blur_px: float, around_px: Sequence[float]) -> bool:
    """`around_px` is the blur of the keyframes near it. Photos that are all smeared alike still match."""
    return blur_px > max(HARMFUL_PX, _WORSE * float(np.percentile([blur_px, *around_px], 25)))


def smear_px(grey: np.ndarray, pixels: np.ndarray, flow_px_s: np.ndarray) -> float:
    """From a picture's tracks, both (N, 2). 0 if they are too few, or too slow for any exposure to harm."""
    speeds_px_s = np.hypot(*flow_px_s.T)
    if len(pixels) < _MIN_TRACKS or (most_px := np.median(speeds_px_s) * _LONGEST_EXPOSURE_S) < HARMFUL_PX:
        return 0.0
    along = flow_px_s / (speeds_px_s[:, None] + 1e-6)
    across = along[:, ::-1] * (1, -1)
    smear = _excess_px(grey, pixels, along, across)
    if smear < HARMFUL_PX and most_px > _SHRINK * HARMFUL_PX:  # a long smear may leave little but noise
        small = cv2.resize(grey, None, fx=1 / _SHRINK, fy=1 / _SHRINK, interpolation=cv2.INTER_AREA)
        coarse = _excess_px(small, pixels / _SHRINK, along, across)
        smear = _SHRINK * coarse if coarse > HARMFUL_PX else smear
    if smear > HARMFUL_PX and _are_boards(grey, pixels, along, across):
        return 0.0
    return float(min(smear, most_px))


def _excess_px(grey: np.ndarray, pixels: np.ndarray, along: np.ndarray, across: np.ndarray) -> float:
    """A soft lens, or a soft subject, shows across the flow as well."""
    smear = _length_px(_lines(grey, pixels, along))
    return max(smear**2 - _length_px(_lines(grey, pixels, across)) ** 2, 0.0) ** 0.5 if smear else 0.0


def _are_boards(grey: np.ndarray, pixels: np.ndarray, along: np.ndarray, across: np.ndarray) -> bool:
    """Stripes at a slant to the flow look smeared along it. But there a line is the next one, shifted."""
    left, right = (_lines(grey, pixels + way, along) for way in (across / 2, -across / 2))
    ahead, aside = (
        cv2.GaussianBlur(slopes, (25, 1), 4)[:, 12:-12]
        for slopes in (np.gradient(left + right, axis=1), left - right)
    )
    explained = np.square((ahead * aside).sum(axis=1)) / (np.square(aside).sum(axis=1) + 1)
    return bool(explained.sum() > _STRIPED * np.square(ahead).sum())


def _lines(grey: np.ndarray, pixels: np.ndarray, directions: np.ndarray) -> np.ndarray:
    steps = np.arange(_SAMPLES + 1, dtype=np.float32) - _SAMPLES // 2
    x, y = pixels.T.astype(np.float32)[..., None] + directions.T.astype(np.float32)[..., None] * steps
    return cv2.remap(grey, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT).astype(np.float32)


def _length_px(lines: np.ndarray) -> float:
    slopes = np.diff(lines) * np.hanning(_SAMPLES).astype(np.float32)
    spectrum = np.log(np.abs(np.fft.rfft(slopes)[:, _BINS]) ** 2 + 0.1).mean(axis=0)
    spectra, squares = _spectra()
    spectrum -= spectrum.mean()
    misfits = (squares - 2 * spectra @ spectrum + spectrum @ spectrum).min(axis=1) / len(spectrum)
    return float(_LENGTHS_PX[np.argmax(misfits < 1.3 * misfits.min() + _DOUBT)])


@cache
def _spectra() -> tuple[np.ndarray, np.ndarray]:
    """(lengths, scenes, bins): the log power of a line's slope, less its mean; and each one's square."""
    f = np.fft.rfftfreq(_SAMPLES)[_BINS]
    lengths_px = _LENGTHS_PX[:, None, None] * np.linspace(0.85, 1.15, 7)[:, None]  # the flow is not even
    smears = (np.sinc(lengths_px * f) ** 2).mean(axis=1)
    scenes = (f / 0.1) ** -np.linspace(0.5, 3.0, 6)[:, None, None] * np.geomspace(0.1, 3e4, 20)[:, None]
    power = (smears[:, None] * scenes.reshape(-1, len(f)) + 1) * np.sin(np.pi * f) ** 2  # the noise is 1
    spectra = (np.log(power) - np.log(power).mean(axis=2, keepdims=True)).astype(np.float32)
    return spectra, np.square(spectra).sum(axis=2)
