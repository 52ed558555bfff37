"""Which back end draws the live view."""

import time
from typing import NamedTuple

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.errors import InputError
from cairn_core.geometry import invert, pose_from_row
from cairn_core.records import SURFEL
from cairn_core.surfels import moved
from cairn_render.backends import Backend, BackendError, CpuBackend, open_vulkan
from cairn_render.scene import Scene

_VIEW = Pinhole(320, 240, 260.0, 260.0, 159.5, 119.5)
_ASKEW = pose_from_row(np.array([0.3, -1.1, 0.7, 0.1, -0.5, 0.7, 0.5]))  # so that rounding plays its part
_SURFELS = 20_000
_LEAST_AGREEMENT = 0.98


class _Trial(NamedTuple):
    rgb: np.ndarray
    spent_s: float


def choose_backend(wanted: str) -> tuple[Backend, str]:
    """The back end, and a sentence that says which it is and why."""
    if wanted not in ("auto", "vulkan", "cpu"):
        raise InputError(f"render.backend cannot be {wanted!r}. Give auto, vulkan or cpu.")
    cpu = CpuBackend()
    if wanted == "cpu":
        return cpu, f"Drawing with {cpu.name}, as render.backend says."
    on_cpu = _try(cpu)
    try:
        vulkan, on_vulkan = _proven_vulkan(on_cpu)
    except BackendError as error:
        if wanted == "vulkan":
            raise InputError(
                f"{error} Install the GPU's Vulkan driver, or set render.backend to cpu."
            ) from error
        return cpu, f"Drawing with {cpu.name}. {error}"
    if wanted == "vulkan" or vulkan.is_gpu:
        return vulkan, f"Drawing with {vulkan.name}."
    chosen, other = (vulkan, cpu) if on_vulkan.spent_s < on_cpu.spent_s else (cpu, vulkan)
    other.close()
    times_ms = " against ".join(f"{1000 * s:.0f}" for s in sorted([on_cpu.spent_s, on_vulkan.spent_s]))
    return chosen, f"Drawing with {chosen.name}. There is no GPU, and it beat {other.name}: {times_ms} ms."


def _proven_vulkan(on_cpu: _Trial) -> tuple[Backend, _Trial]:
    """Boards' drivers vary, so a device must first draw what the CPU does."""
    vulkan = open_vulkan()
    try:
        trial = _try(vulkan)
        if (trial.rgb == on_cpu.rgb).all(axis=2).mean() < _LEAST_AGREEMENT:
            raise BackendError(f"{vulkan.name} drew a test picture wrongly.")
    except BackendError:
        vulkan.close()
        raise
    return vulkan, trial


def _try(backend: Backend) -> _Trial:
    """A rough wall of specks and disks."""
    rng, surfels, scene = np.random.default_rng(0), np.zeros(_SURFELS, SURFEL), Scene(backend)
    surfels["position_m"] = rng.uniform([-4, -3, 7], [4, 3, 8], (_SURFELS, 3))
    surfels["normal"], surfels["radius_m"] = (0.6, 0.0, -0.8), rng.uniform(0.005, 0.05, _SURFELS)
    surfels["rgb"] = rng.integers(256, size=(_SURFELS, 3))
    scene.put(0, moved(invert(_ASKEW), surfels))
    picture = scene.draw(_ASKEW[None], _VIEW)
    rgb, began_s = np.dstack([picture.rgb(), picture.rgb("normals")]), time.process_time()
    scene.draw(_ASKEW[None], _VIEW)
    return _Trial(rgb, time.process_time() - began_s)
