"""The tracking node: the rig's topics in; odometry, keyframes and scan.db out."""

import shlex
import sys
from typing import Any

from cairn_msgs import msg
from cairn_msgs.srv import GetKeyframes

from cairn_core.measurements import Measurement
from cairn_core.records import KeyframePoses
from cairn_core.rig import Rig
from cairn_core.ros import qos
from cairn_core.ros.convert import keyframe_to_msg, poses_to_msg
from cairn_core.ros.motion import MotionPublisher
from cairn_core.ros.running import run
from cairn_core.ros.sensors import Sensors
from cairn_core.ros.stage import StageNode
from cairn_core.scan import FILE_NAME, Scan, check_free
from cairn_core.scan_writer import ScanWriter, scan_folders
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.tracker import Step, Tracker
from cairn_tracking.warm_up import warm_up

_KEYFRAMES_PER_ANSWER = 8  # reading more would hold up a frame


class TrackingNode(StageNode[TrackingSettings]):
    def __init__(self) -> None:
        super().__init__("tracking", TrackingSettings, warm_up)
        self.folders = scan_folders(self.out)
        self.folder = next(self.folders)
        check_free(self.folder, "out:=")
        self.tracker: Tracker | None = None  # until the calibration is whole
        self.scan = self.dropped_before = 0
        self.started = False

    def start(self) -> None:
        self.motion = MotionPublisher(self)
        self.keyframes = self.create_publisher(msg.Keyframe, "keyframe", qos.KEYFRAMES)
        self.poses = self.create_publisher(msg.KeyframePoses, "keyframe_poses", qos.LATEST)
        self.create_service(GetKeyframes, "get_keyframes", self.get_keyframes)
        for action in (self.pause, self.resume, self.new_scan):
            self.offer(action.__name__, action)
        self.sensors, self.started = Sensors(self, self.on_rig, self.feed), True

    def on_rig(self, rig: Rig) -> None:
        self.rig, self.tracker = rig, Tracker(rig, self.settings)
        self.motion.mount(rig.body_from_camera)

    def feed(self, measurement: Measurement) -> bool:
        assert self.tracker
        steps = self.tracker.feed(measurement)
        for step in steps:
            self.send(step)
        return bool(steps)

    def send(self, step: Step) -> None:
        if step.odometry:
            self.motion.move(step.odometry)
        if step.poses:
            writer = self.writer or self.create_scan(step.poses)
            writer.write(Scan.append, step.keyframes, step.poses, self.progress())
            keyframes = [keyframe for keyframe, _ in step.keyframes]
            self.poses.publish(poses_to_msg(step.poses))
            for keyframe in keyframes:
                self.keyframes.publish(keyframe_to_msg(keyframe))
            self.motion.extend_path(keyframes, step.poses)

    def create_scan(self, poses: KeyframePoses) -> ScanWriter:
        """Not before the first keyframe, so that a start that came to nothing leaves the folder free."""
        check_free(self.folder, "out:=")
        writer, self.scan = ScanWriter(self.folder, create=True), poses.scan
        self.join_scan(writer)
        writer.write(Scan.set_rig, self.rig)
        writer.write(Scan.set_note, "scan", self.scan)
        writer.flush()  # the other nodes look for that note as soon as they hear of the scan
        self.tell_pilot(f"Mapping into {self.folder}.")
        return writer

    def get_keyframes(self, request: GetKeyframes.Request, reply: GetKeyframes.Response) -> Any:
        if self.writer and request.scan in (0, self.scan):
            with Scan(self.folder) as scan:
                wanted = range(max(request.first, 0), scan.keyframe_count())[:_KEYFRAMES_PER_ANSWER]
                reply.keyframes = [keyframe_to_msg(scan.keyframe(index)) for index in wanted]
        return reply

    def pause(self) -> str:
        self.close_flight()
        self.sensors.paused = True
        return (
            f"Paused. The scan is stored in {self.folder}."
            if self.writer
            else "Paused. There is no scan yet."
        )

    def resume(self) -> str:
        self.sensors.paused = False
        return "Resumed."

    def new_scan(self) -> str:
        self.close_flight()
        if self.writer:
            self.leave_scan()
            self.folder = next(folder for folder in self.folders if not (folder / FILE_NAME).exists())
        if self.tracker:
            self.tracker, self.dropped_before = Tracker(self.rig, self.settings), self.sensors.frames_dropped
        self.sensors.paused = False
        return f"The new scan goes to {self.folder}."

    def commit(self) -> None:
        self.close_flight()
        if self.writer:
            self.tell_pilot(
                f"The scan is stored. `cairn finish {shlex.quote(str(self.folder))}` writes its map."
            )
        elif self.started:
            self.tell_pilot(f"Nothing was mapped. {self.status()[0]}")
        super().commit()

    def tell_pilot(self, sentence: str) -> None:
        if not self.sensors.replayed:
            self.get_logger().info(sentence)

    def close_flight(self) -> None:
        # A paused flight is closed already, and may have been finished since; another step would undo that.
        if self.tracker and not self.sensors.paused:
            self.sensors.drain()
            for step in self.tracker.close():
                self.send(step)
        if self.writer:
            self.note_cpu()
            self.writer.flush()

    def progress(self) -> dict:
        assert self.tracker
        return self.tracker.progress(
            self.sensors.frames_dropped - self.dropped_before, self.sensors.warnings()
        )

    def status(self) -> tuple[str, dict[str, Any]]:
        sensors = self.sensors
        figures = {"images_seen": sensors.image.received + sensors.image.lost, "paused": sensors.paused}
        figures |= {"imu_received": sensors.imu.received, "imu_lost": sensors.imu.lost}
        if not self.tracker:
            return sensors.trouble or "Waiting for images, IMU samples and calibration.", figures
        progress = self.progress()
        figures |= {name: progress[name] for name in ("frames", "frames_dropped", "time_offset_s")}
        if not sensors.replayed:
            self.warn_once(progress["advice"])
        return sensors.trouble or progress["advice"], figures


def main() -> int:
    return run(TrackingNode)


if __name__ == "__main__":
    sys.exit(main())
