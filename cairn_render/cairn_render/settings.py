"""The render stage's settings."""

from dataclasses import dataclass

from cairn_core.settings import setting


@dataclass(frozen=True)
class RenderSettings:
    width_px: int = setting(480, "The width of the live view; its height follows the camera's.", (32, 4096))
    rate_hz: float = setting(5.0, "How often the live view is drawn, while someone watches.", (0.1, 60.0))
    backend: str = setting("auto", "`vulkan`, `cpu`, or `auto`: Vulkan on a GPU, and otherwise the faster.")
