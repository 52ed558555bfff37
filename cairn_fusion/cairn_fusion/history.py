"""When each submap last changed, so that a follower that fell behind is sent only what it lacks."""

import dataclasses
from collections.abc import Callable
from itertools import groupby

from cairn_core.records import MapUpdate, Submap


class History:
    def __init__(self) -> None:
        self.last: MapUpdate | None = None  # without its submaps
        self._first = 0
        self._revisions: dict[int, int] = {}  # by keyframe, the oldest change first

    def note(self, update: MapUpdate) -> None:
        self._first = self._first or update.revision
        self.last = dataclasses.replace(update, changed=[], removed=[])
        for keyframe in [*update.removed, *(submap.key.keyframe for submap in update.changed)]:
            self._revisions.pop(keyframe, None)
            self._revisions[keyframe] = update.revision

    def knows(self, revision: int) -> bool:
        return bool(self.last and self._first <= revision <= self.last.revision)

    def since(self, known: int, most_surfels: int, submap_of: Callable[[int], Submap | None]) -> MapUpdate:
        """Whole revisions, until they hold `most_surfels` (unless 0). The map must be as last noted."""
        assert self.last
        known, changed, removed, count = known * self.knows(known), list[Submap](), list[int](), 0
        for revision, keyframes in groupby(self._revisions, self._revisions.__getitem__):
            if revision <= known:
                continue
            if 0 < most_surfels <= count:
                return dataclasses.replace(self.last, revision=revision - 1, changed=changed, removed=removed)
            for keyframe in keyframes:
                if submap := submap_of(keyframe):
                    changed.append(submap)
                    count += len(submap.surfels)
                elif known:
                    removed.append(keyframe)
        return dataclasses.replace(self.last, changed=changed, removed=removed)
