"""What draws a scene's pieces: the CPU rasteriser, or a Vulkan device."""

from typing import Protocol

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.errors import InputError
from cairn_render.raster import Hits


class BackendError(InputError):
    """Vulkan is missing, or its device has failed. The message has the cause alone."""


class Backend(Protocol):
    name: str
    is_gpu: bool

    def upload(self, surfels: np.ndarray, blocks: np.ndarray) -> None:
        """These rows of the scene's (N, BLOCK) surfels have changed."""

    def draw(self, surfels: np.ndarray, pieces: np.ndarray, view: Pinhole) -> tuple[np.ndarray, np.ndarray]:
        """The index image, with -1 where empty, and the depth along z, which is vast there."""

    def close(self) -> None: ...


class CpuBackend:
    name, is_gpu = "the CPU rasteriser", False

    def upload(self, surfels: np.ndarray, blocks: np.ndarray) -> None:
        """It draws from the scene's own array."""

    def draw(self, surfels: np.ndarray, pieces: np.ndarray, view: Pinhole) -> tuple[np.ndarray, np.ndarray]:
        hits = Hits(view)
        hits.draw(surfels.reshape(-1), pieces)
        return hits.index(), hits.depth_m()

    def close(self) -> None:
        """It holds nothing."""


def open_vulkan() -> Backend:
    try:
        from cairn_render.vulkan.backend import VulkanBackend
    except (OSError, ImportError) as error:
        raise BackendError(
            "The Vulkan loader (libvulkan1), or Python's vulkan package, is not installed."
        ) from error
    return VulkanBackend()
