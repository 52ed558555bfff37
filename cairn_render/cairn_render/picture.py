"""The images of a drawn scene. Either back end finds each pixel's surfel; its looks are read here."""

from typing import Literal

import cv2
import numpy as np

from cairn_core.jit import kernel
from cairn_render.detail import BLOCK
from cairn_render.raster import BACKGROUND, turned

Look = Literal["colour", "depth", "normals", "confidence"]

_WORTHLESS_M = 0.1  # a sigma that earns no confidence; a tenth of it earns all
_DOUBTFUL, _FAIR, _SURE = (215, 48, 39), (254, 224, 144), (69, 117, 180)  # told apart with any colour vision
_CONFIDENCE_RGB = (
    np.linspace([_DOUBTFUL, _FAIR], [_FAIR, _SURE], 128).swapaxes(0, 1).reshape(256, 3).astype(np.float32)
)


class Picture:
    def __init__(self, index: np.ndarray, depth_m: np.ndarray, surfels: np.ndarray, pieces: np.ndarray):
        self.covered = index >= 0
        self.surfels_drawn = int(pieces["count"].sum())
        self._index, self._depth_m, self._surfels, self._pieces = index, depth_m, surfels, pieces

    def depth_m(self) -> np.ndarray:
        """Along z; 0 where empty."""
        return np.where(self.covered, self._depth_m, np.float32(0))

    def field(self, name: str) -> np.ndarray:
        """A field of SURFEL, for the covered pixels alone."""
        return self._surfels[name][self._index[self.covered]]

    def normal(self) -> np.ndarray:
        """In the camera's frame; 0 where empty."""
        turns = np.zeros((len(self._surfels) // BLOCK, 3, 3), np.float32)
        turns[self._pieces["first"] // BLOCK] = self._pieces["camera_from_surfels"][:, :, :3]
        normals = np.zeros((*self._index.shape, 3), np.float32)
        _turn_normals(self._index, self._surfels, turns, normals)
        return normals

    def confidence(self) -> np.ndarray:
        """1 at a sigma of 1 cm, falling with its logarithm to 0 at 10 cm; 0 where inferred or empty."""
        sureness = np.log10(_WORTHLESS_M / np.maximum(self.field("sigma_m"), _WORTHLESS_M / 10))
        return self._image(np.maximum(sureness, 0) * (self.field("inferred") == 0))

    def rgb(self, look: Look = "colour", over: np.ndarray | None = None) -> np.ndarray:
        """For the eye, over an RGB image of the same size or over the plain background."""
        if over is None:
            over = np.tile(np.array(BACKGROUND, np.uint8), self._index.size).reshape(*self._index.shape, 3)
        image = np.array(over, order="C")
        if look == "colour":
            _paint(self._index, self._surfels, image)
        elif self.covered.any():
            image[self.covered] = np.rint(self._false_colours(look))
        return image

    def _false_colours(self, look: Look) -> np.ndarray:
        if look == "normals":  # as in a normal map: right is red, up is green, towards the camera is blue
            return 127.5 + self.normal()[self.covered].clip(-1, 1) * np.array(
                [127.5, -127.5, -127.5], np.float32
            )
        if look == "confidence":
            return _CONFIDENCE_RGB[np.rint(255 * self.confidence()[self.covered]).astype(int)]
        depth_m = self._depth_m[self.covered]
        near_m, far_m = np.quantile(depth_m, [0.01, 0.99])
        nearness = np.clip((far_m - depth_m[:, None]) / max(far_m - near_m, 0.01), 0, 1)
        return cv2.applyColorMap(np.rint(255 * nearness).astype(np.uint8), cv2.COLORMAP_VIRIDIS)[:, 0, ::-1]

    def _image(self, values: np.ndarray) -> np.ndarray:
        image = np.zeros(self._index.shape + values.shape[1:], np.float32)
        image[self.covered] = values
        return image


@kernel
def _turn_normals(index: np.ndarray, surfels: np.ndarray, turns: np.ndarray, normals: np.ndarray) -> None:
    for row in range(index.shape[0]):
        for column in range(index.shape[1]):
            surfel = index[row, column]
            if surfel >= 0:
                for axis, value in enumerate(turned(turns[surfel // BLOCK], surfels[surfel].normal)):
                    normals[row, column, axis] = value


@kernel
def _paint(index: np.ndarray, surfels: np.ndarray, rgb: np.ndarray) -> None:
    for row in range(index.shape[0]):
        for column in range(index.shape[1]):
            if index[row, column] >= 0:
                for channel in range(3):
                    rgb[row, column, channel] = surfels[np.uint32(index[row, column])].rgb[channel]
