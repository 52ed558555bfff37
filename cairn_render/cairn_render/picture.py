"""The images of a drawn scene. Either back end finds each pixel's surfel; its looks are read here."""

from typing import Literal

import cv2
import numpy as np

from cairn_core.jit import kernel
from cairn_core.surfels import select
from cairn_render.detail import BLOCK
from cairn_render.raster import BACKGROUND, turned

Look = Literal["colour", "depth", "normals", "confidence"]

_WORTHLESS_M = 0.1  # a sigma that earns no confidence; a tenth of it earns all
_DOUBTFUL, _FAIR, _SURE = (215, 48, 39), (254, 224, 144), (69, 117, 180)  # told apart with any colour vision
_CONFIDENCE_RGB = np.vstack([np.linspace(_DOUBTFUL, _FAIR, 128), np.linspace(_FAIR, _SURE, 128)]).round()
_SAMPLE = 300_000  # pixels, for a picture's statistics


class Picture:
    def __init__(self, index: np.ndarray, depth_m: np.ndarray, surfels: np.ndarray, pieces: np.ndarray):
        self.covered = index >= 0
        self.surfels_drawn = int(pieces["count"].sum())
        self._index, self._depth_m, self._surfels, self._pieces = index, depth_m, surfels, pieces

    def depth_m(self) -> np.ndarray:
        """Along z; 0 where empty."""
        return np.where(self.covered, self._depth_m, np.float32(0))

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The surfels and the depths at the covered pixels; in a large picture, at some of them."""
        stride = 1 + int((self._index.size / _SAMPLE) ** 0.5)
        some = np.s_[::stride, ::stride] if self.covered[::stride, ::stride].any() else np.s_[:]
        covered = self.covered[some]
        return select(self._surfels, self._index[some][covered]), self._depth_m[some][covered]

    def rgb(self, look: Look = "colour", over: np.ndarray | None = None) -> np.ndarray:
        """For the eye, over an RGB image of the same size or over the plain background."""
        height, width = self._index.shape
        image = (
            np.tile(np.full((width, 3), BACKGROUND, np.uint8), (height, 1, 1))
            if over is None
            else over.copy()
        )
        if look == "colour":
            _paint(self._index, self._surfels, image)
        elif look == "confidence":
            _paint_confidence(self._index, self._surfels, image)
        elif look == "normals":
            turns = np.zeros((len(self._surfels) // BLOCK, 3, 3), np.float32)
            turns[self._pieces["first"] // BLOCK] = self._pieces["camera_from_surfels"][:, :, :3]
            _paint_normals(self._index, self._surfels, turns, image)
        elif self.covered.any():
            cv2.copyTo(self._depth_rgb(), self.covered.view(np.uint8), image)
        return image

    def _depth_rgb(self) -> np.ndarray:
        near_m, far_m = np.quantile(self.sample()[1], [0.01, 0.99]).tolist()
        per_m = 255 / max(far_m - near_m, 0.01)
        levels = cv2.convertScaleAbs(np.minimum(self._depth_m, far_m), alpha=-per_m, beta=per_m * far_m)
        return cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB)


@kernel
def _paint(index: np.ndarray, surfels: np.ndarray, rgb: np.ndarray) -> None:
    for row in range(index.shape[0]):
        for column in range(index.shape[1]):
            if index[row, column] >= 0:
                for channel in range(3):
                    rgb[row, column, channel] = surfels[np.uint32(index[row, column])].rgb[channel]


@kernel
def _paint_confidence(index: np.ndarray, surfels: np.ndarray, rgb: np.ndarray) -> None:
    """It is 1 at a sigma of 1 cm, and falls with its logarithm to 0 at 10 cm; 0 where inferred."""
    for row in range(index.shape[0]):
        for column in range(index.shape[1]):
            if index[row, column] >= 0:
                surfel = surfels[index[row, column]]
                known = surfel.sigma_m < _WORTHLESS_M and not surfel.inferred
                sureness = np.log10(_WORTHLESS_M / max(surfel.sigma_m, _WORTHLESS_M / 10)) if known else 0.0
                for channel in range(3):
                    rgb[row, column, channel] = _CONFIDENCE_RGB[round(255 * sureness), channel]


@kernel
def _paint_normals(index: np.ndarray, surfels: np.ndarray, turns: np.ndarray, rgb: np.ndarray) -> None:
    """As in a normal map: right is red, up is green, and towards the camera is blue."""
    for row in range(index.shape[0]):
        for column in range(index.shape[1]):
            surfel = index[row, column]
            if surfel >= 0:
                x, y, z = turned(turns[surfel // BLOCK], surfels[surfel].normal)
                for channel, value in enumerate((x, -y, -z)):
                    rgb[row, column, channel] = 128 + 127.5 * min(max(value, -1.0), 1.0)
