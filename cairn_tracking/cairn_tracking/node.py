"""The tracking node: the rig's topics in; odometry, keyframes and scan.db out."""

import gc
import shlex
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from cairn_msgs import msg
from cairn_msgs.srv import GetKeyframes, GetSight

from cairn_core.errors import InputError
from cairn_core.measurements import Measurement
from cairn_core.records import DepthFrame, KeyframePoses, ModelView
from cairn_core.rig import Rig
from cairn_core.ros import parameters, qos
from cairn_core.ros.catch_up import stored_keyframes
from cairn_core.ros.convert import keyframe_to_msg, poses_to_msg, sight_to_msg
from cairn_core.ros.feedback import Feedback
from cairn_core.ros.motion import MotionPublisher
from cairn_core.ros.running import run
from cairn_core.ros.sensors import Sensors
from cairn_core.ros.stage import StageNode
from cairn_core.ros.worker import Worker
from cairn_core.scan import Scan
from cairn_core.scan_writer import ScanWriter
from cairn_tracking.airframe import check_mask
from cairn_tracking.claim import claimed
from cairn_tracking.corrections import corrected_mount
from cairn_tracking.past import Past
from cairn_tracking.rejoining import Standing, choose_scan, next_folder, note_launch
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.tracker import Step, Tracker
from cairn_tracking.warm_up import warm_up

# How long a flight that is being closed waits for its jobs.
_PAUSE_WAIT_S = 10.0
_STOP_WAIT_S = 0.25
_STORE_WAIT_S = 2.0
# A frame gives up the GIL for each kernel, and would wait Python's usual 5 ms for a job to give it back.
_SWITCH_S = 0.0002


class TrackingNode(StageNode[TrackingSettings]):
    def __init__(self) -> None:
        super().__init__("tracking", TrackingSettings, warm_up)
        self.launch = parameters.text(self, "launch", "", "Unique to a launch, which then rejoins its scan.")
        resume = parameters.declare(self, "resume", False, "Whether to go on with the newest scan in `out`.")
        if not isinstance(resume, bool):
            raise InputError(f"The parameter resume must be true or false, not {resume!r}.")
        self.folder, self.past, self.was_paused = choose_scan(self.out, self.launch, resume)
        self.claim = ExitStack()
        if self.past:
            self.claim.enter_context(claimed(self.folder))
        check_mask(self.settings.mask)
        self.tracker: Tracker | None = None  # until the calibration is whole
        self.held: list[Step] = []  # of frames that were still waiting for their samples at a pause
        self.left: list[Path] = []  # the scans that `new_scan` has closed
        self.scan = 0
        self.started = False

    def start(self) -> None:
        sys.setswitchinterval(_SWITCH_S)
        gc.freeze()  # or a full collection would go through all that numba has loaded, in mid-flight
        self.motion = MotionPublisher(self)
        self.keyframes = self.create_publisher(msg.Keyframe, "keyframe", qos.KEYFRAMES)
        self.poses = self.create_publisher(msg.KeyframePoses, "keyframe_poses", qos.LATEST)
        self.create_service(GetKeyframes, "get_keyframes", self.get_keyframes)
        self.create_service(GetSight, "get_sight", self.get_sight)
        for action in (self.pause, self.resume, self.new_scan):
            self.offer(action.__name__, action)
        self.worker, self.feedback = Worker(self, self.accept), Feedback(self, self.learn)
        self.create_timer(0.5, self.tick)
        self.sensors, self.started = Sensors(self, self.on_rig, self.feed), True
        if self.past:
            self.sensors.paused = self.was_paused
            self.reopen_scan(ScanWriter(self.folder), self.past)

    def on_rig(self, rig: Rig) -> None:
        outside = self.sensors.outside
        if self.past:  # a sensor that it lacks may still come, so the rest waits for the first keyframe
            self.past.check_calibration(rig)
        self.rig, self.tracker = rig, Tracker(rig, self.settings, outside is not None, self.past)
        first_keyframe = len(self.past.poses) if self.past else 0
        self.motion.mount(rig.body_from_camera, outside.frames[0] if outside else None, first_keyframe)
        self.worker.disown()
        self.held.clear()

    def feed(self, measurement: Measurement) -> bool:
        assert self.tracker
        steps = self.tracker.feed(measurement, self.motion.move if self.flying() else None)
        if not self.flying():
            self.held += steps
        elif steps:
            self.send(steps)
            self.tend_jobs()
        return bool(steps)

    def learn(self, depth: DepthFrame | ModelView) -> None:
        if tracker := self.flying():
            tracker.learn(depth)
            self.tend_jobs()

    def accept(self, result: Any) -> None:
        assert self.tracker
        self.send(self.tracker.accept(result))

    def flying(self) -> Tracker | None:
        """A paused flight is closed, and may have been finished since; any step would undo that."""
        return None if self.sensors.paused else self.tracker

    def tick(self) -> None:
        if tracker := self.flying():
            self.tend_jobs()
            self.feedback.ask()
            if self.writer and (leg := tracker.open_leg()):  # a hover makes no keyframe to store it with
                self.writer.write(Scan.set_tail, *leg)

    def tend_jobs(self, timeout_s: float = 0.0) -> None:
        """Accept the job that has ended, and begin the next."""
        if tracker := self.flying():
            self.worker.collect(timeout_s)
            if not (self.worker.busy or self.stopping) and (job := tracker.take_job()):
                self.worker.begin(job)
            if keys := tracker.take_wanted_views():
                self.feedback.want(keys)
                self.feedback.ask()

    def send(self, steps: list[Step]) -> None:
        for step in steps:
            if step.odometry:
                self.motion.move(step.odometry)
            if step.poses:
                self.send_keyframes(step, step.poses)

    def send_keyframes(self, step: Step, poses: KeyframePoses) -> None:
        if self.past and not self.sensors.mapping:
            self.past.check(self.rig, self.sensors.outside is not None)
        writer, progress = self.writer or self.create_scan(poses), self.progress()
        self.sensors.mapping = True
        writer.write(Scan.append, step.keyframes, poses, progress)
        keyframes = [keyframe for keyframe, _ in step.keyframes]
        self.poses.publish(poses_to_msg(poses))
        for keyframe in keyframes:
            self.keyframes.publish(keyframe_to_msg(keyframe))
        mount = corrected_mount(self.rig.body_from_camera, np.array(progress["corrections"]))
        self.motion.extend_path(keyframes, poses, mount)

    def create_scan(self, poses: KeyframePoses) -> ScanWriter:
        """Not before the first keyframe, so that a start that came to nothing leaves the folder free."""
        writer = self.enter_scan(ScanWriter(self.folder, create=True), poses.scan)
        writer.write(lambda scan, claim: claim.enter_context(claimed(scan.folder)), self.claim)
        writer.write(Scan.set_rig, self.rig)
        writer.write(Scan.set_note, "scan", self.scan)
        self.tell_pilot(f"Mapping into {self.folder}.")
        return writer

    def reopen_scan(self, writer: ScanWriter, past: Past) -> None:
        """Its table goes out at once, so that the pilot sees the stored map before take-off."""
        self.enter_scan(writer, past.poses.scan).write(past.reopen)
        self.poses.publish(poses_to_msg(past.poses))
        self.tell_pilot(f"Going on with the scan in {self.folder}, which has {len(past.poses)} keyframes.")

    def enter_scan(self, writer: ScanWriter, scan: int) -> ScanWriter:
        self.scan = scan
        self.join_scan(writer)
        self.feedback.follow(scan)
        self.note_standing("paused" if self.sensors.paused else "flying")
        return writer

    def note_standing(self, standing: Standing) -> None:
        if self.writer:
            self.writer.write(note_launch, self.launch, standing)

    def get_keyframes(self, request: GetKeyframes.Request, _reply: GetKeyframes.Response) -> Any:
        return stored_keyframes(request, self.writer, self.scan)

    def get_sight(self, _request: GetSight.Request, _reply: GetSight.Response) -> Any:
        return sight_to_msg(self.tracker.sight() if self.tracker else None)

    def pause(self) -> str:
        self.close_flight()
        self.sensors.paused = True
        self.note_standing("paused")
        if not self.writer:
            return "Paused. There is no scan yet."
        if self.writer.flush(_STORE_WAIT_S):
            return f"Paused. The scan is stored in {self.folder}."
        return f"Paused. The scan is not stored yet. {self.writer.trouble}"

    def resume(self) -> str:
        self.sensors.paused = False
        self.note_standing("flying")
        self.send(self.held)
        self.held.clear()
        return "Resumed."

    def new_scan(self) -> str:
        self.close_flight()
        if self.writer:
            self.note_standing("left")
            self.writer.write(lambda _, claim: claim.close(), self.claim)
            self.claim = ExitStack()
            self.leave_scan()
            self.left.append(self.folder)
            self.folder, self.past = next_folder(self.out, self.folder), None
        self.feedback.follow(None)
        self.sensors.begin_afresh()
        return f"The new scan goes to {self.folder}."

    def commit(self) -> None:
        self.close_flight()
        mapped = self.writer is not None
        super().commit()
        stored = self.left + [self.folder] * mapped
        for folder in stored:
            self.tell_pilot(f"The scan is stored. `cairn finish {shlex.quote(str(folder))}` writes its map.")
        if self.started and not stored:
            self.tell_pilot(f"Nothing was mapped. {self.status()[0]}")

    def tell_pilot(self, sentence: str) -> None:
        if not self.sensors.inlets.replayed:
            self.get_logger().info(sentence)

    def close_flight(self) -> None:
        if self.tracker and self.flying():
            self.sensors.flush()
            self.await_jobs()
            self.send(self.tracker.close())
            self.await_jobs()  # those that were put off for more keyframes
        if self.writer:
            self.note_cpu()

    def await_jobs(self) -> None:
        began_s = time.monotonic()
        self.tend_jobs()
        while self.worker.busy and time.monotonic() < began_s + (
            _STOP_WAIT_S if self.stopping else _PAUSE_WAIT_S
        ):
            self.tend_jobs(0.1)

    def progress(self) -> dict:
        assert self.tracker
        return self.tracker.progress(
            self.sensors.frames_dropped, self.sensors.warnings() + self.job_warnings()
        )

    def job_warnings(self) -> list[str]:
        failure = self.worker.failure
        return [f"The search for loops failed with {failure}, and the flight went on without it."] * bool(
            failure
        )

    def status(self) -> tuple[str, dict[str, Any]]:
        sensors = self.sensors
        figures: dict[str, Any] = {"images_seen": sensors.inlets.image.received + sensors.inlets.image.lost}
        figures |= {"imu_received": sensors.inlets.imu.received, "imu_lost": sensors.inlets.imu.lost}
        figures |= {"odometry_received": sensors.inlets.odometry.received}
        figures |= {"pending": self.worker.busy + self.feedback.awaited}
        state = self.tracker.state if self.tracker and sensors.rig else "waiting"
        figures |= {"state": "paused" if sensors.paused else state, "paused": sensors.paused}
        figures |= {"joined": self.tracker.joined if self.tracker else not self.past}
        figures |= {"scan": self.scan if self.writer else ""}
        figures |= {"flight": 1 + (len(self.past.flights) if self.past else 0)}
        if not (self.tracker and sensors.rig):
            motion = "IMU samples" if sensors.inlets.motion is sensors.inlets.imu else "odometry"
            return sensors.trouble or f"Waiting for images, {motion} and calibration.", figures
        progress = self.progress()
        figures |= {name: progress[name] for name in ("frames", "frames_dropped", "loops", "time_offset_s")}
        if not sensors.inlets.replayed:
            self.warn_once(progress["advice"])
        return sensors.trouble or progress["advice"] or "".join(self.job_warnings()), figures


def main() -> int:
    return run(TrackingNode)


if __name__ == "__main__":
    sys.exit(main())
