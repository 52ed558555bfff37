"""Flights for timing that nothing was tuned on: ten seconds and ten minutes, at 480p and 1080p."""

from dataclasses import replace

from cairn_bringup.simulator.plan import SHORT
from cairn_bringup.simulator.scenes import ROUND

_BRIEF = replace(SHORT, seed=71, wall_width_m=10.5, speed_m_s=1.2, rest_s=1.0, image_rate_hz=10.0)
_LONG = replace(ROUND, seed=72, wall_width_m=36.0, wall_height_m=18.0, distance_m=9.0, speed_m_s=1.12)
FLIGHTS = {
    "10s-480p": _BRIEF,
    "10s-1080p": replace(_BRIEF, image_size=(1920, 1080)),
    "10min-480p": _LONG,
    "10min-1080p": replace(_LONG, image_size=(1920, 1080)),
}
