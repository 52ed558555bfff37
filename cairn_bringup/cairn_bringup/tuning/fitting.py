"""Lightens the settings until the nodes fit the board: the live view first, then depth, and tracking last."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from cairn_bringup.config import Config
from cairn_bringup.tuning.timing import Load

USABLE = 0.75  # of a core, and of the board: the drivers and the recorder need the rest

_CORNERS = (110, 80, 60)
_SPACINGS_DEG_AND_PIXELS = ((6.0, 310_000), (8.0, 310_000), (8.0, 200_000), (10.0, 120_000))
_VIEW_CORES = 0.4
_SLOWEST_HZ = 1.0


class Fit(NamedTuple):
    config: Config
    load: Load

    @property
    def render(self) -> float:
        return self.config.render.rate_hz * self.load.view_s

    @property
    def total(self) -> float:
        return sum(self.load.stages) + self.render

    def tracking_fits(self, cores: float) -> bool:
        return self.load.tracking <= USABLE * min(cores, 1.0)

    def mapping_fits(self, cores: float) -> bool:
        return max(self.load.depth, self.load.fusion) <= USABLE and self.total <= USABLE * cores + 1e-9


def fit_to_board(config: Config, cores: float, measure: Callable[[Config], Load]) -> Fit:
    """Each lighter step is timed in turn. If none fits, the result is the lightest."""
    while True:
        fit = _paced(config, measure(config), cores)
        lighter = config if fit.tracking_fits(cores) else _fewer_corners(config)
        lighter = lighter if fit.mapping_fits(cores) else _less_depth(lighter, fit.load)
        if lighter == config:
            return fit
        config = lighter


def _paced(config: Config, load: Load, cores: float) -> Fit:
    spare = min(USABLE * cores - sum(load.stages), _VIEW_CORES)
    rate_hz = min(max(math.floor(2 * spare / load.view_s) / 2, _SLOWEST_HZ), config.render.rate_hz)
    return Fit(replace(config, render=replace(config.render, rate_hz=rate_hz)), load)


def _fewer_corners(config: Config) -> Config:
    now = config.tracking.corners
    corners = next((fewer for fewer in _CORNERS if fewer < now), now)
    return replace(config, tracking=replace(config.tracking, corners=corners))


def _less_depth(config: Config, load: Load) -> Config:
    depth = config.depth
    if depth.model != "none" and load.network > load.depth:  # it only fills holes
        return replace(config, depth=replace(depth, model="none"))
    steps = (
        replace(
            depth, spacing_deg=max(spacing_deg, depth.spacing_deg), max_pixels=min(pixels, depth.max_pixels)
        )
        for spacing_deg, pixels in _SPACINGS_DEG_AND_PIXELS
    )
    return replace(config, depth=next((step for step in steps if step != depth), depth))
