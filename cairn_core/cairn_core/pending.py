"""What waits to be written to a scan: in order, with whatever is superseded left out, and bounded."""

import dataclasses
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from cairn_core.records import Keyframe, KeyframePoses, Leg, MapUpdate
from cairn_core.scan import Scan

MOST_KEYFRAME_BYTES = 256 << 20  # minutes of flight
MOST_DEPTH_BYTES = 32 << 20
_KEYFRAMES_AT_ONCE = 16  # so that a little space is enough for the next step


class Job(NamedTuple):
    name: Hashable  # a later job of the same name replaces it
    method: Callable[..., None]
    arguments: tuple


class _Waiting(NamedTuple):
    keyframe: Keyframe
    leg: Leg  # its velocity is in the camera's frame, which no loop turns

    @property
    def size(self) -> int:
        tables = self.keyframe.observations, self.leg.frames, self.leg.imu
        return len(self.keyframe.photo) + len(self.keyframe.depth) + sum(table.nbytes for table in tables)


class Pending:
    """A job stays here until it is `done`, so one that failed is simply taken again."""

    def __init__(self) -> None:
        self.keyframes_lost = 0
        self._jobs: dict[Hashable, Job] = {}
        self._keyframes: deque[_Waiting] = deque()
        self._keyframe_bytes = self._depth_bytes = 0
        self._end: int | None = None  # the first keyframe that was lost: a scan has no gaps

    def __bool__(self) -> bool:
        return bool(self._jobs)

    @property
    def keyframe_count(self) -> int:
        return len(self._keyframes)

    def keyframes(self, first: int, most: int) -> list[Keyframe]:
        """None unless `first` is among those that wait."""
        skip = first - self._keyframes[0].keyframe.key.keyframe if self._keyframes else -1
        return [each.keyframe for each in islice(self._keyframes, skip, skip + most)] if skip >= 0 else []

    def add(self, method: Callable[..., None], arguments: tuple) -> None:
        name: Hashable = object()
        if method is Scan.append:
            name, arguments = method, self._keep_keyframes(*arguments)
        elif method is Scan.update_map:
            earlier = self._jobs.get(name := method)
            arguments = (merged(*earlier.arguments, *arguments),) if earlier else arguments
        elif method is Scan.set_note:
            self._jobs.pop(name := arguments[0], None)  # a note may speak of what came before it
        elif method is Scan.set_tail:
            self._jobs.pop(name := method, None)
        elif method is Scan.put_depth:
            if self._depth_bytes + len(arguments[-1]) > MOST_DEPTH_BYTES:
                return
            self._depth_bytes += len(arguments[-1])
        self._jobs[name] = Job(name, method, arguments)

    def first(self, stored: int) -> Job | None:
        """What hangs from a keyframe waits until that is among the `stored`, or a restart might reuse it."""
        return next((job for job in self._jobs.values() if _hangs_from(job) < stored), None)

    def give_up(self) -> None:
        """Forget all that can be rebuilt."""
        self._jobs = {name: job for name, job in self._jobs.items() if _hangs_from(job) < 0}

    def step(self, job: Job) -> tuple:
        """The arguments with which to call its method next."""
        if job.method is not Scan.append:
            return job.arguments
        poses, progress = job.arguments
        batch = [
            (keyframe, leg.turned(poses.map_from_camera[keyframe.key.keyframe, :3, :3]))
            for keyframe, leg in islice(self._keyframes, _KEYFRAMES_AT_ONCE)
        ]
        rows = slice(batch[-1][0].key.keyframe + 1 if len(batch) < len(self._keyframes) else self._end)
        table = dataclasses.replace(
            poses, segments=poses.segments[rows], map_from_camera=poses.map_from_camera[rows]
        )
        return batch, table, progress

    def done(self, job: Job, step: tuple) -> None:
        if job.method is Scan.put_depth:
            self._depth_bytes -= len(step[-1])
        elif job.method is Scan.append:
            self._keyframe_bytes -= sum(self._keyframes.popleft().size for _ in step[0])
            if self._keyframes:
                return
        if self._jobs.get(job.name) is job:
            del self._jobs[job.name]

    def _keep_keyframes(
        self, keyframes: Sequence[tuple[Keyframe, Leg]], poses: KeyframePoses, progress: dict
    ) -> tuple[Any, ...]:
        for keyframe, leg in keyframes:
            index = keyframe.key.keyframe
            waiting = _Waiting(keyframe, leg.turned(poses.map_from_camera[index, :3, :3].T))
            if self._end is None and self._keyframe_bytes + waiting.size > MOST_KEYFRAME_BYTES:
                self._end = index
            if self._end is None:
                self._keyframes.append(waiting)
                self._keyframe_bytes += waiting.size
            else:
                self.keyframes_lost += 1
        if self.keyframes_lost:
            lost = f"The disk was out for so long that the last {self.keyframes_lost} keyframes are missing."
            progress = progress | {"warnings": [*progress.get("warnings", []), lost]}
        return poses, progress


def merged(earlier: MapUpdate, later: MapUpdate) -> MapUpdate:
    """One update that does what the two do in turn."""
    touched = {*later.removed, *(submap.key.keyframe for submap in later.changed)}
    changed = [submap for submap in earlier.changed if submap.key.keyframe not in touched]
    removed = [keyframe for keyframe in earlier.removed if keyframe not in touched]
    return dataclasses.replace(later, changed=changed + later.changed, removed=removed + later.removed)


def _hangs_from(job: Job) -> int:
    """The newest keyframe of a job that finishing could rebuild; otherwise -1."""
    if job.method is Scan.update_map:
        (update,) = job.arguments
        return max([update.newest.keyframe, *(submap.key.keyframe for submap in update.changed)])
    return job.arguments[1] if job.method is Scan.put_depth else -1
