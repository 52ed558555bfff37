"""The map's changes as its followers get them: a part at a time, so that no message grows with the map."""

from collections.abc import Callable, Iterable
from itertools import groupby

from cairn_core.records import MapUpdate

_GROWTH = 1.02
_HEAD_START = 3  # revisions, for a submap that has grown: new wall matters more than better wall


class Outbox:
    """It numbers the revisions. `most_surfels` is about how many an update holds; 0 sets no limit.

    A submap is copied as it is sent, so it may be newer than its revision. It is then sent again.
    """

    def __init__(self, update: Callable[[Iterable[int], int], MapUpdate], first_revision: int):
        self.begun = False  # whether there has been any news
        self._update, self._first, self._revision = update, first_revision, first_revision - 1
        self._news = False
        self._unsent: dict[int, int] = {}  # by keyframe, each with its place in the queue
        self._sizes: dict[int, int] = {}
        self._sent: dict[int, int] = {}  # each with its last revision, the oldest first

    def note(self, sizes: dict[int, int]) -> None:
        """Those of the submaps that have changed, by keyframe."""
        self.begun = self._news = True
        for keyframe, size in sizes.items():
            place = self._revision - _HEAD_START * (size > _GROWTH * self._sizes.get(keyframe, 0))
            self._unsent[keyframe] = min(self._unsent.get(keyframe, place), place)
        self._sizes |= sizes

    def take(self, most_surfels: int) -> MapUpdate | None:
        """The next revision, if there is news."""
        if not (self._news or self._unsent):
            return None
        self._revision, self._news = self._revision + 1, False
        taken = self._fill(
            [[keyframe] for keyframe in sorted(self._unsent, key=self._unsent.__getitem__)], most_surfels
        )
        for keyframe in taken:
            del self._unsent[keyframe]
            self._sent.pop(keyframe, None)
            self._sent[keyframe] = self._revision
        return self._update(taken, self._revision)

    def knows(self, revision: int) -> bool:
        return self._first <= revision <= self._revision

    def since(self, known: int, most_surfels: int) -> MapUpdate:
        """For a follower that has missed some. From an empty map, unless this `knows` the revision."""
        known *= self.knows(known)
        missed = [keyframe for keyframe, revision in self._sent.items() if revision > known]
        taken = self._fill([list(same) for _, same in groupby(missed, self._sent.__getitem__)], most_surfels)
        return self._update(taken, self._revision if taken == missed else self._sent[taken[-1]])

    def _fill(self, groups: list[list[int]], most_surfels: int) -> list[int]:
        taken, count = list[int](), 0
        for group in groups:
            if 0 < most_surfels <= count:
                break
            taken, count = taken + group, count + sum(self._sizes[keyframe] for keyframe in group)
        return taken
