"""The tracking node: the rig's topics in; odometry, keyframes and scan.db out."""

import gc
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from cairn_msgs.srv import GetKeyframes, GetSight

from cairn_core.errors import InputError
from cairn_core.geometry import Pose
from cairn_core.records import KeyframePoses
from cairn_core.rig import Rig
from cairn_core.ros import parameters
from cairn_core.ros.catch_up import stored_keyframes
from cairn_core.ros.convert import sight_to_msg
from cairn_core.ros.running import run
from cairn_core.ros.sensors import Sensors
from cairn_core.ros.stage import StageNode
from cairn_core.scan import Scan
from cairn_core.scan_writer import ScanWriter
from cairn_tracking.airframe import check_mask
from cairn_tracking.claim import claimed
from cairn_tracking.corrections import corrected_mount
from cairn_tracking.past import Past
from cairn_tracking.rejoining import Standing, choose_scan, next_folder, note_launch
from cairn_tracking.ros import LiveFlight
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.tracker import Step, Tracker
from cairn_tracking.warm_up import warm_up

_STORE_WAIT_S, _LEAVE_WAIT_S = 2.0, 0.5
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
        self.left: list[Path] = []  # the scans that `new_scan` has closed
        self.scan = 0
        self.started = False

    def start(self) -> None:
        sys.setswitchinterval(_SWITCH_S)
        gc.freeze()  # or a full collection would go through all that numba has loaded, in mid-flight
        self.flight = LiveFlight(self, self.store, lambda: self.sensors.paused)
        self.create_service(GetKeyframes, "get_keyframes", self.get_keyframes)
        self.create_service(GetSight, "get_sight", self.get_sight)
        for action in (self.pause, self.resume, self.new_scan):
            self.offer(action.__name__, action)
        self.create_timer(0.5, self.tick)
        self.sensors, self.started = Sensors(self, self.on_rig, self.flight.feed), True
        if self.past:
            self.sensors.paused = self.was_paused
            self.reopen_scan(ScanWriter(self.folder), self.past)

    def on_rig(self, rig: Rig) -> None:
        outside = self.sensors.outside
        if self.past:  # a sensor that it lacks may still come, so the rest waits for the first keyframe
            self.past.check_calibration(rig)
        self.rig, first_keyframe = rig, len(self.past.poses) if self.past else 0
        self.flight.begin(Tracker(rig, self.settings, outside is not None, self.past))
        self.flight.motion.mount(rig.body_from_camera, outside.frames[0] if outside else None, first_keyframe)

    def tick(self) -> None:
        if tracker := self.flight.flying:
            self.flight.tend_jobs()
            self.flight.feedback.ask()
            if self.writer and (leg := tracker.open_leg()):  # a hover makes no keyframe to store it with
                self.writer.write(Scan.set_tail, *leg)

    def store(self, step: Step) -> Pose:
        assert step.poses
        if self.past and not self.sensors.mapping:
            self.past.check(self.rig, self.sensors.outside is not None)
        writer, progress = self.writer or self.create_scan(step.poses), self.progress()
        self.sensors.mapping = True
        writer.write(Scan.append, step.keyframes, step.poses, progress)
        return corrected_mount(self.rig.body_from_camera, np.array(progress["corrections"]))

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
        self.flight.publish_poses(past.poses)
        self.tell_pilot(f"Going on with the scan in {self.folder}, which has {len(past.poses)} keyframes.")

    def enter_scan(self, writer: ScanWriter, scan: int) -> ScanWriter:
        self.scan = scan
        self.join_scan(writer)
        self.flight.feedback.follow(scan)
        self.note_standing("paused" if self.sensors.paused else "flying")
        return writer

    def note_standing(self, standing: Standing) -> None:
        if self.writer:
            self.writer.write(note_launch, self.launch, standing)

    def get_keyframes(self, request: GetKeyframes.Request, _reply: GetKeyframes.Response) -> Any:
        return stored_keyframes(request, self.writer, self.scan)

    def get_sight(self, _request: GetSight.Request, _reply: GetSight.Response) -> Any:
        return sight_to_msg(self.flight.tracker.sight() if self.flight.tracker else None)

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
        self.flight.go_on()
        return "Resumed."

    def new_scan(self) -> str:
        self.close_flight()
        if self.writer:
            self.note_standing("left")
            self.writer.flush(_LEAVE_WAIT_S)  # fusion reads it there
            self.writer.write(lambda _, claim: claim.close(), self.claim)
            self.claim = ExitStack()
            self.leave_scan()
            self.flight.motion.clear_path()
            self.left.append(self.folder)
            self.folder, self.past = next_folder(self.out, self.folder), None
        self.flight.feedback.follow(None)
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
        if self.started and self.flight.flying:
            self.sensors.flush()
            self.flight.close()
        self.note_cpu()

    def progress(self) -> dict:
        assert self.flight.tracker
        warnings = [*self.sensors.warnings(), *filter(None, [self.flight.trouble])]
        return self.flight.tracker.progress(self.sensors.frames_dropped, warnings)

    def status(self) -> tuple[str, dict[str, Any]]:
        sensors, tracker = self.sensors, self.flight.tracker if self.sensors.rig else None
        figures: dict[str, Any] = sensors.inlets.counts() | {
            "pending": self.flight.pending,
            "state": "paused" if sensors.paused else tracker.state if tracker else "waiting",
            "paused": sensors.paused,
            "joined": tracker.joined if tracker else not self.past,
            "scan": self.scan if self.writer else "",
            "flight": 1 + (len(self.past.flights) if self.past else 0),
        }
        if not tracker:
            motion = "IMU samples" if sensors.inlets.motion is sensors.inlets.imu else "odometry"
            return sensors.trouble or f"Waiting for images, {motion} and calibration.", figures
        progress = self.progress()
        figures |= {name: progress[name] for name in ("frames", "frames_dropped", "loops", "time_offset_s")}
        figures |= {"faulty": bool(progress["fault"])}
        if not sensors.inlets.replayed:
            self.warn_once(progress["advice"])
        return sensors.trouble or progress["advice"] or self.flight.trouble, figures


def main() -> int:
    return run(TrackingNode)


if __name__ == "__main__":
    sys.exit(main())
