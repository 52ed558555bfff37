"""The fit: first the surface's shape, then pruning and splitting, then its paint."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from cairn_core.geometry import invert
from cairn_core.surfels import select
from cairn_fusion.refinement import adam
from cairn_fusion.refinement.disks import Disks
from cairn_fusion.refinement.growth import prune_and_split
from cairn_fusion.refinement.judging import Album, fitted_gain, says_something
from cairn_fusion.refinement.planes import find_neighbours, flatten, measure_relief, pool_moves
from cairn_render.gradients import RGB, SoftCanvas, Target
from cairn_render.spans import SPAN, Spans

# In squared levels, summed over red, green and blue.
_HOLE_LOSS = 3000.0  # a colour must be wrong by over 35 levels for a hole to be better
_SPILL_LOSS = 100.0  # for covering what fusion left open, such as sky and glass, whose colour is easy to fit
_OUTLIER_LOSS = 3000.0  # beyond it an error is likely a passer-by or a reflection

_CHINK_PX = 5  # narrower gaps in the fused map's picture should be closed
_LEAST_PARALLAX_RAD = 0.04  # RMS about the mean line of sight, as of two views 4.6 degrees apart
_LEAST_VIEWS = 3

_SHAPING_ROUNDS, _PAINTING_ROUNDS = 5, 3
_VIEWS_A_ROUND = 14  # of the usual disk; more gain little
_LEAST_ROUND = 48  # photos
_FLATTENINGS = 2  # after each round of shaping
_LAST_PACE = 0.1


class _Shown(NamedTuple):
    """By one photo, of the fused map."""

    surface: np.ndarray  # a packed bit for each pixel
    spans: np.ndarray  # no other is drawn for it, so what is hidden costs nothing


class Fit:
    """Iterate over `run()`, which takes `steps` steps of about one rendering each; then read `disks`."""

    def __init__(self, surfels: np.ndarray, album: Album, keyframes: list[int]):
        """The surfels are in `map`. Only those keyframes' photos are looked at."""
        self.disks, self.pruned, self.split = Disks(surfels), 0, 0
        self._album, self._keyframes = album, keyframes
        self._inferred = surfels["inferred"][self.disks.state["source"]] > 0
        self._canvas = SoftCanvas(album.view, _HOLE_LOSS, _SPILL_LOSS, _OUTLIER_LOSS)
        self._gains = np.ones((len(album.map_from_camera), 3))
        self._shown: dict[int, _Shown] = {}
        self._round = self._round_length(views=0)

    @property
    def steps(self) -> int:
        """It may fall, once each photo has been surveyed."""
        return len(self._keyframes) + (_SHAPING_ROUNDS + _PAINTING_ROUNDS) * self._round

    def run(self) -> Iterator[None]:
        yield from self._survey()
        random = np.random.default_rng(0)
        turns = itertools.chain.from_iterable(map(random.permutation, itertools.repeat(self._keyframes)))
        neighbours = find_neighbours(self.disks)
        measure_relief(self.disks, neighbours)
        for done in range(_SHAPING_ROUNDS):
            if done == _SHAPING_ROUNDS - 2:  # by now the colours fit, and what is still wrong is worth noting
                self.disks.state[["pixels", "loss", "harm", "views"]] = 0
            yield from self._one_round(turns, done)
            pool_moves(self.disks, neighbours)
            for _ in range(_FLATTENINGS):
                flatten(self.disks, neighbours)
        del neighbours
        self.pruned, self.split = prune_and_split(self.disks, random)
        for done in range(_SHAPING_ROUNDS, _SHAPING_ROUNDS + _PAINTING_ROUNDS):
            yield from self._one_round(turns, done)

    def _survey(self) -> Iterator[None]:
        """From the fused map: what each photo shows, its exposure, and the parallax that each disk has."""
        spans = Spans(self.disks.surfels())
        sums = np.zeros((len(spans.surfels), 5), np.float32)  # of unit lines of sight, 1 / distance, and 1
        for keyframe in self._keyframes:
            index, photo = self._album.index(spans, keyframe), self._album.photo(keyframe)
            covered = index >= 0
            closed = cv2.morphologyEx(covered.view(np.uint8), cv2.MORPH_CLOSE, np.ones((_CHINK_PX,) * 2))
            covered &= says_something(photo)
            some = covered[::4, ::4]
            colours = spans.surfels["rgb"][index[::4, ::4][some]]
            self._gains[keyframe] = fitted_gain(colours, photo[::4, ::4][some])
            rows = _distinct(np.sort(index[covered]))
            self._shown[keyframe] = _Shown(np.packbits(closed > 0), _distinct(rows // SPAN))
            sights_m = (
                self._album.map_from_camera[keyframe, :3, 3] - select(spans.surfels, rows)["position_m"]
            )
            per_m = 1 / np.sqrt(np.einsum("ij,ij->i", sights_m, sights_m))
            sums[rows] += np.column_stack([sights_m * per_m[:, None], per_m, np.ones(len(rows))])
            yield
        self._set_free(sums[:, :4] / np.maximum(sums[:, 4:], 1), sums[:, 4])
        self._round = self._round_length(float(np.median(sums[:, 4])))

    def _round_length(self, views: float) -> int:
        """The more photos show the usual disk, the fewer of them a round needs. A few are each used twice."""
        count = len(self._keyframes)
        return max(int(count * _VIEWS_A_ROUND / max(views, 2 * _VIEWS_A_ROUND)), min(2 * count, _LEAST_ROUND))

    def _set_free(self, means: np.ndarray, views: np.ndarray) -> None:
        state, sights = self.disks.state, means[:, :3]
        parallax_rad = np.sqrt(np.maximum(1 - np.square(sights).sum(1), 0))
        state["free"] = (views >= _LEAST_VIEWS) & (parallax_rad > _LEAST_PARALLAX_RAD) & ~self._inferred
        state["pixel_m"] = 1 / (self._album.view.fx * np.maximum(means[:, 3], 1e-9))
        # A glancing line of sight is bent towards the normal, or depth could not be told from a slide.
        facing = (sights * state["normal"]).sum(1, keepdims=True)
        sights = sights + np.maximum(0.5 - facing, 0) * state["normal"]
        state["sight"] = sights / np.linalg.norm(sights, axis=1, keepdims=True)

    def _one_round(self, turns: Iterator[int], done: int) -> Iterator[None]:
        disks, view = self.disks, self._album.view
        usual = np.maximum(np.median(self._gains[self._keyframes], axis=0), 0.1)
        self._gains /= usual  # so that the map has the flight's usual exposure
        disks.table[:, RGB:] *= usual.astype(np.float32)
        for step, keyframe in zip(range(self._round), turns, strict=False):
            shown = self._shown[keyframe]
            surface = np.unpackbits(shown.surface, count=view.height * view.width).reshape(view.height, -1)
            target = Target(self._album.photo(keyframe), surface, self._gains[keyframe])
            camera_from_map = invert(self._album.map_from_camera[keyframe])
            found = self._canvas.compare(disks.table, disks.rows_of(shown.spans), camera_from_map, target)
            self._gains[keyframe] = found.gain
            sizes = adam.step_sizes(_pace(done + step / self._round), shaping=done < _SHAPING_ROUNDS)
            adam.step(disks.table, disks.state, found.rows, found.gradients, sizes)
            yield


def _distinct(ascending: np.ndarray) -> np.ndarray:
    return ascending[np.diff(ascending, prepend=-1) > 0]


def _pace(rounds: float) -> float:
    """Steps shrink as shaping ends, and again as painting does, so that their noise dies down."""
    end = _SHAPING_ROUNDS + (_PAINTING_ROUNDS if rounds >= _SHAPING_ROUNDS else 0)
    return _LAST_PACE + (1 - _LAST_PACE) * min((end - rounds) / _PAINTING_ROUNDS, 1)
