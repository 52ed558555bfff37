"""A tracker among the other nodes: its steps go out, its jobs run on a thread, and depth flows back."""

import time
from collections.abc import Callable
from typing import Any

from cairn_msgs import msg

from cairn_core.geometry import Pose
from cairn_core.measurements import Measurement
from cairn_core.records import DepthFrame, KeyframePoses, ModelView
from cairn_core.ros import qos
from cairn_core.ros.convert import keyframe_to_msg, poses_to_msg
from cairn_core.ros.feedback import Feedback
from cairn_core.ros.motion import MotionPublisher
from cairn_core.ros.running import CairnNode
from cairn_core.ros.worker import Worker
from cairn_tracking.tracker import Step, Tracker

# How long a flight that is being closed waits for its jobs.
_PAUSE_WAIT_S = 10.0
_STOP_WAIT_S = 0.25


class LiveFlight:
    def __init__(self, node: CairnNode, store: Callable[[Step], Pose], paused: Callable[[], bool]):
        """`store` gets each step that has poses, before it is published. It returns the camera's mount."""
        self.tracker: Tracker | None = None  # until the calibration is whole
        self.motion, self.feedback = MotionPublisher(node), Feedback(node, self._learn)
        self._node, self._store, self._paused = node, store, paused
        self._keyframes = node.create_publisher(msg.Keyframe, "keyframe", qos.KEYFRAMES)
        self._poses = node.create_publisher(msg.KeyframePoses, "keyframe_poses", qos.LATEST)
        self._worker = Worker(node, self._accept)
        self._held: list[Step] = []  # of frames that were still waiting for their samples at a pause

    @property
    def flying(self) -> Tracker | None:
        """A paused flight is closed, and may have been finished since; any step would undo that."""
        return None if self._paused() else self.tracker

    @property
    def pending(self) -> int:
        return self._worker.busy + self.feedback.awaited

    @property
    def trouble(self) -> str:
        failure = self._worker.failure
        return failure and f"The search for loops failed with {failure}, and the flight went on without it."

    def begin(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self._worker.disown()
        self._held.clear()

    def feed(self, measurement: Measurement) -> bool:
        """Whether it let a frame be tracked."""
        assert self.tracker
        steps = self.tracker.feed(measurement, self.motion.move if self.flying else None)
        if not self.flying:
            self._held += steps
        elif steps:
            self._send(steps)
            self.tend_jobs()
        return bool(steps)

    def tend_jobs(self, timeout_s: float = 0.0) -> None:
        """Accept the job that has ended, and begin the next."""
        if tracker := self.flying:
            self._worker.collect(timeout_s)
            if not (self._worker.busy or self._node.stopping) and (job := tracker.take_job()):
                self._worker.begin(job)
            if keys := tracker.take_wanted_views():
                self.feedback.want(keys)
                self.feedback.ask()

    def close(self) -> None:
        if tracker := self.flying:
            self._await_jobs()
            self._send(tracker.close())
            self._await_jobs()  # those that were put off for more keyframes

    def go_on(self) -> None:
        """After a pause."""
        self._send(self._held)
        self._held.clear()

    def publish_poses(self, poses: KeyframePoses) -> None:
        self._poses.publish(poses_to_msg(poses))

    def _learn(self, depth: DepthFrame | ModelView) -> None:
        if tracker := self.flying:
            tracker.learn(depth)
            self.tend_jobs()

    def _accept(self, result: Any) -> None:
        assert self.tracker
        self._send(self.tracker.accept(result))

    def _send(self, steps: list[Step]) -> None:
        for step in steps:
            if step.odometry:
                self.motion.move(step.odometry)
            if step.poses:
                body_from_camera, keyframes = self._store(step), [keyframe for keyframe, _ in step.keyframes]
                self.publish_poses(step.poses)
                for keyframe in keyframes:
                    self._keyframes.publish(keyframe_to_msg(keyframe))
                self.motion.extend_path(keyframes, step.poses, body_from_camera)

    def _await_jobs(self) -> None:
        began_s = time.monotonic()
        self.tend_jobs()
        while self._worker.busy:
            if time.monotonic() > began_s + (_STOP_WAIT_S if self._node.stopping else _PAUSE_WAIT_S):
                return
            self.tend_jobs(0.1)
