"""What the four stages' nodes have in common."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic

from cairn_msgs import msg

from cairn_core import jit
from cairn_core.errors import CairnError, InputError
from cairn_core.records import KeyframePoses
from cairn_core.ros import parameters, qos
from cairn_core.ros.convert import poses_from_msg
from cairn_core.ros.running import CairnNode
from cairn_core.scan import Scan
from cairn_core.scan_folders import find_scan
from cairn_core.scan_writer import ScanWriter
from cairn_core.settings import Settings
from cairn_core.strain import release_memory

_COMMIT_S = 8.0  # for a stalling disk; `ros2 launch` kills a node 10 s after Ctrl-C
_HANDOVER_S = 2.0


class StageNode(CairnNode, Generic[Settings]):
    """Keeps its settings, and its CPU time since it was ready, in the scan."""

    def __init__(self, stage: str, kind: type[Settings], warm_up: Callable[[], None]):
        super().__init__(stage)
        self.stage = stage
        self.settings = parameters.settings(self, kind, stage)
        self.out = parameters.out(self)
        self.writer: ScanWriter | None = None
        self._left: list[ScanWriter] = []  # of earlier scans, which may still be waiting for the disk
        self._warm_up = warm_up
        self._cpu_before_s = 0.0
        self._cpu_apart_s: dict[str, float] = defaultdict(float)

    def start(self) -> None:
        """Make the topics and services. Kernels are ready by now, so no message waits for the compiler."""
        raise NotImplementedError

    def work(self) -> None:
        with self.interruptible():
            self._warm_up()
        jit.readied.clear()
        self._cpu_before_s = time.thread_time()  # what other threads have spent is yet to be charged
        self.start()
        self.create_timer(5.0, self.note_cpu)
        self.create_timer(5.0, release_memory)
        super().work()

    def commit(self) -> None:
        self.leave_scan()
        end_s = time.monotonic() + _COMMIT_S
        for writer in self._left:
            writer.join(max(end_s - time.monotonic(), 0))
        for writer in self._left:
            if writer.unstored:
                raise CairnError(
                    f"The last {writer.unstored} keyframes were not stored, as the disk of {writer.folder} "
                    "was full or out. Make space; `cairn finish` then finishes the flight up to there."
                )

    def health(self) -> tuple[str, dict[str, Any]]:
        trouble, figures = self.status()
        writers = [*self._left, *filter(None, [self.writer])]
        disk = next((sentence for writer in writers if (sentence := writer.trouble)), "")
        self.warn_once(disk, "disk")
        return f"{disk} {trouble}".strip(), figures | {
            "keyframes_unstored": sum(writer.unstored for writer in writers),
            "disk_refuses": any(writer.refused for writer in writers),
            "kernels_in_flight": " ".join(jit.readied),  # those that the warm-up missed
        }

    def join_scan(self, writer: ScanWriter) -> None:
        self.writer = writer
        writer.write(Scan.set_note, f"settings.{self.stage}", dataclasses.asdict(self.settings))  # type: ignore[call-overload]

    def leave_scan(self) -> None:
        if self.writer:
            self.note_cpu()
            self.writer.close()
            self._left = [*(left for left in self._left if left.unstored or not left.ended), self.writer]
            self.writer, self._cpu_before_s = None, time.process_time()
            self._cpu_apart_s.clear()

    @contextmanager
    def charging(self, part: str) -> Iterator[None]:
        """What the calling thread spends within this is that part's CPU time, and not the stage's."""
        began_s = time.thread_time()
        try:
            yield
        finally:
            spent_s = time.thread_time() - began_s
            self._cpu_apart_s[part] += spent_s

    def note_cpu(self) -> None:
        if self.writer:
            parts_s = dict(self._cpu_apart_s)
            parts_s[self.stage] = time.process_time() - self._cpu_before_s - sum(parts_s.values())
            for part, spent_s in parts_s.items():
                self.writer.write(Scan.set_note, f"cpu_s.{part}", spent_s)


class FollowerNode(StageNode[Settings]):
    """Follows `keyframe_poses`, and with it from one scan to the next, and through restarts of tracking."""

    again = False  # the scan is the one that was followed before tracking was restarted

    def start(self) -> None:
        self.poses = KeyframePoses.empty(revision=-1)
        self.begin_scan()
        self.create_subscription(msg.KeyframePoses, "keyframe_poses", self._on_poses, qos.LATEST)

    def begin_scan(self) -> None:
        """Start afresh, with an empty stage."""
        raise NotImplementedError

    def follow_poses(self) -> None:
        """`self.poses` is new."""
        raise NotImplementedError

    def restore(self, scan: Scan) -> None:
        """Go on from what the scan holds. `begin_scan` came before, and `self.poses` is set."""

    def _on_poses(self, message: msg.KeyframePoses) -> None:
        poses, last = poses_from_msg(message), self.poses
        if (
            self.writer
            and (poses.scan, poses.run) == (last.scan, last.run)
            and poses.revision >= last.revision
        ):
            self.poses = poses
        elif self._is_foreign(poses):
            self.warn_once("Another launch shares this DDS domain. Give each its own ROS_DOMAIN_ID.")
            return
        else:
            self._begin(poses)
        self.follow_poses()
        if poses.closed:
            self.note_cpu()

    def _is_foreign(self, poses: KeyframePoses) -> bool:
        if self.writer and self.count_publishers(self.resolve_topic_name("keyframe_poses")) > 1:
            try:
                find_scan(self.out, poses.scan)
            except InputError:
                return True
        return False

    def _begin(self, poses: KeyframePoses) -> None:
        earlier = self.writer
        self.again = bool(earlier) and poses.scan == self.poses.scan
        self.leave_scan()
        if earlier and self.again:
            earlier.flush(_HANDOVER_S)
            earlier.give_up()  # it may hang from keyframes that were never stored, whose numbers come again
        self.poses = poses
        self.join_scan(ScanWriter(self.out, scan=poses.scan))
        self.begin_scan()
        # A new scan may not be on the disk yet. If it cannot be read, catching up takes longer.
        with suppress(InputError), Scan(find_scan(self.out, poses.scan)) as scan:
            scan.snapshot()
            self.restore(scan)
