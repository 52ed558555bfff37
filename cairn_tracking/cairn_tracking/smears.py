"""Telling the user of an exposure that is too long for the whole flight, which no gate can make up for."""

import numpy as np

from cairn_core.blur import HARMFUL_PX, smear_px
from cairn_tracking.tracks import shrunk

_EVERY_KEYFRAMES = 4
_MIN_SMEARED = 3
_NOTABLE_SHARE = 0.4


class Smears:
    def __init__(self, factor: int):
        """Pictures are judged at the size that they are tracked in, `factor` times smaller."""
        self._factor, self._keyframes = factor, 0
        self._samples = self._smeared = 0
        self._total_px = 0.0  # of those that are smeared

    def add(self, grey: np.ndarray, observations: np.ndarray) -> None:
        self._keyframes += 1
        if self._keyframes % _EVERY_KEYFRAMES:
            return
        pixels, flow_px_s = (observations[name] / self._factor for name in ("pixel", "flow_px_s"))
        self._samples += 1
        if (blur_px := smear_px(shrunk(grey, self._factor), pixels, flow_px_s)) > HARMFUL_PX:
            self._smeared, self._total_px = self._smeared + 1, self._total_px + blur_px

    def warnings(self) -> list[str]:
        if self._smeared < max(_NOTABLE_SHARE * self._samples, _MIN_SMEARED):
            return []
        return [
            f"Motion smeared {self._smeared / self._samples:.0%} of the keyframes, by about "
            f"{self._factor * self._total_px / self._smeared:.0f} px, which blunts the map's edges. "
            "Shorten the exposure, or fly more slowly."
        ]
