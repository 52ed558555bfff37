"""How the stages give way on a board that is overloaded or hot: rendering and depth first, tracking never."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

THERMAL_ZONES = Path("/sys/class/thermal")

# Mild, and not for fusion: tracking's writes wait while a starved node holds the scan's lock.
_NICENESS = {"depth": 6, "render": 10}
_HOT_C, _COOL_C = 78, 73  # a Pi 5 slows every core down from 80, and tracking's with them
# A Pi's, and an RK3588's under Rockchip's kernel and under the mainline one. A laptop is built to run hotter.
_PROCESSORS = ("cpu-thermal", "soc-thermal", "package-thermal")


def give_way(stage: str) -> None:
    """On Linux this binds the calling thread and those that it starts later, so not DDS's."""
    os.nice(_NICENESS[stage])


def release_memory() -> None:
    """glibc keeps what large arrays and messages once took, though other nodes need it."""
    ctypes.CDLL(None).malloc_trim(0)


class Thermometer:
    def __init__(self, zones: Path = THERMAL_ZONES):
        kinds = zones.glob("thermal_zone*/type")
        self._gauges = [kind.with_name("temp") for kind in kinds if kind.read_text().strip() in _PROCESSORS]
        self._hot = False

    def is_hot(self) -> bool:
        with suppress(OSError):  # a gauge may be busy
            heat_c = max((int(gauge.read_text()) / 1000 for gauge in self._gauges), default=0.0)
            self._hot = heat_c >= (_COOL_C if self._hot else _HOT_C)
        return self._hot
