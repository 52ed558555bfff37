"""The keyframes that are kept to be seen again. They grow with the wall, not with the flight's length."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cairn_core.geometry import transform_points
from cairn_core.images import compressed_frame
from cairn_core.records import Keyframe
from cairn_core.sensed_depth import SensedDepth, sense_keyframe
from cairn_tracking.loops.features import Features, describe
from cairn_tracking.loops.graph import Graph
from cairn_tracking.short import among, shared
from cairn_tracking.tracks import shrink_factor, shrunk

MIN_ANCHORS = 15
TIED_TRACKS = 10  # two keyframes that share more are tied by the window

_RIPE_KEYFRAMES = 5  # by then a keyframe's new corners have anchors too
_SPACING = 0.2  # a shift as a share of the distance, plus a turn in radians
_MOST_BYTES = 96_000_000
_FEATURE_BYTES = 60_000
_OUTLINE = 24


@dataclass(frozen=True, eq=False)
class Place:
    keyframe: Keyframe
    up: np.ndarray  # in the camera's frame

    @cached_property
    def index(self) -> int:
        return self.keyframe.key.keyframe

    @cached_property
    def size_bytes(self) -> int:
        return len(self.keyframe.photo) + len(self.keyframe.depth) + _FEATURE_BYTES

    @cached_property
    def anchors(self) -> np.ndarray:
        """The OBSERVATIONs that have a depth."""
        return self.keyframe.observations[self.keyframe.observations["depth_m"] > 0]

    @cached_property
    def points_m(self) -> np.ndarray:
        """The anchors, in the camera's frame."""
        rays = self.keyframe.camera.unproject(self.anchors["pixel"])
        return np.column_stack([rays, np.ones(len(rays))]) * self.anchors["depth_m"][:, None]

    @cached_property
    def outline_m(self) -> np.ndarray:
        """The same number of them for every place."""
        return self.points_m[np.arange(_OUTLINE) * len(self.points_m) // _OUTLINE]

    @cached_property
    def depth_m(self) -> float:
        return float(np.median(self.anchors["depth_m"]))

    @cached_property
    def features(self) -> Features:
        """Most flights never need them."""
        camera, sensed = self.keyframe.camera, self.sensed()
        return describe(camera, self.grey(), self.up, self.keyframe.mask, self.anchors, sensed)

    def sensed(self) -> SensedDepth | None:
        return sense_keyframe(self.keyframe) if self.keyframe.depth else None

    def grey(self) -> np.ndarray:
        """At the size that corners are followed in."""
        grey = compressed_frame(self.keyframe.stamp_ns, self.keyframe.photo).grey
        return shrunk(grey, shrink_factor(self.keyframe.camera))

    def shared_tracks(self, other: "Place") -> int:
        mine, theirs = (place.keyframe.observations["track"] for place in (self, other))
        return int(np.count_nonzero(among(mine, theirs)))


class Places:
    def __init__(self) -> None:
        self.kept: tuple[Place, ...] = ()
        self._recent: list[Place] = []

    def add(self, place: Place, graph: Graph) -> None:
        if self._recent and place.shared_tracks(self._recent[-1]) <= TIED_TRACKS:
            self.flush(graph)
        self._recent.append(place)
        if len(self._recent) > _RIPE_KEYFRAMES:
            self._consider_oldest(graph, _SPACING)

    def flush(self, graph: Graph) -> None:
        """Where tracks end. The last view before the break is the likeliest to be seen after it."""
        while self._recent:
            self._consider_oldest(graph, _SPACING if len(self._recent) > 1 else _SPACING / 4)

    def _consider_oldest(self, graph: Graph, spacing: float) -> None:
        place = self._recent.pop(0)
        if len(place.anchors) >= MIN_ANCHORS and self._apart(place, graph).min(initial=np.inf) > spacing:
            self.kept += (_ripened(place, self._recent, graph),)
            while len(self.kept) > 2 and self._bytes() > _MOST_BYTES:
                self._drop_one(graph)

    def _bytes(self) -> int:
        return sum(place.size_bytes for place in self.kept)

    def _apart(self, place: Place, graph: Graph) -> np.ndarray:
        indices = np.array([kept.index for kept in self.kept], int)
        others = graph.relative(place.index, indices)
        apart = np.linalg.norm(others[:, :3, 3], axis=1) / place.depth_m
        apart += np.arccos(np.clip(others[:, 2, 2], -1.0, 1.0))
        return np.where(graph.nodes["segment"][indices] == graph.nodes["segment"][place.index], apart, np.inf)

    def _drop_one(self, graph: Graph) -> None:
        """The one whose neighbours along the flight lie closest together."""
        centres_m = graph.map_from_camera[[kept.index for kept in self.kept], :3, 3]
        gaps = np.linalg.norm(centres_m[2:] - centres_m[:-2], axis=1) / [p.depth_m for p in self.kept[1:-1]]
        gone = 1 + int(gaps.argmin())
        self.kept = self.kept[:gone] + self.kept[gone + 1 :]


def _ripened(place: Place, later: list[Place], graph: Graph) -> Place:
    """With each anchor as the last keyframe that saw it knew it."""
    seen = place.keyframe.observations.copy()
    for other in later:
        mine, theirs = shared(seen["track"], other.anchors["track"])
        depth_m = transform_points(graph.relative(place.index, other.index), other.points_m[theirs])[:, 2]
        seen["depth_m"][mine], seen["sigma_m"][mine] = depth_m, other.anchors["sigma_m"][theirs]
    return replace(place, keyframe=replace(place.keyframe, observations=seen))
