"""What a depth network makes of one picture."""

from typing import NamedTuple, Protocol

import numpy as np


class Prediction(NamedTuple):
    inverse_depth: np.ndarray  # (h, w) float32 over the whole picture, at the network's own size
    metric: bool  # if so it is in 1/m; otherwise its scale and shift are unknown


class Predictor(Protocol):
    def predict(self, rgb: np.ndarray) -> Prediction:
        """From an upright (H, W, 3) uint8 picture of any size. Slow; one call at a time, on any thread."""
