"""The replay node: plays a bag to the other nodes as its rig would, then finishes their scan."""

import dataclasses
import re
import sys
import time

from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage
from tqdm import tqdm

from cairn_bringup.finished_scan import is_finished
from cairn_bringup.finishing import finish
from cairn_bringup.meter import Meter
from cairn_bringup.recordings.bag_calibration import BagCalibration
from cairn_bringup.recordings.bag_source import plain_messages
from cairn_bringup.recordings.opening import open_source
from cairn_bringup.recordings.recording import Recording
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.recordings.source import no_imu_message
from cairn_bringup.recordings.topics import choose_odometry
from cairn_bringup.repeats import NOTHING_NEW, held_spans, within
from cairn_bringup.replay.playing import timed, unheld
from cairn_bringup.replay.ros import Counts, Stages
from cairn_bringup.run_folder import refuse_faulty
from cairn_bringup.summary import summary
from cairn_core.calibration import CARRIED_TOPIC
from cairn_core.errors import CairnError, InputError, NothingMappedError
from cairn_core.imu_decoding import IMU
from cairn_core.outside_odometry import frames_of
from cairn_core.ros import parameters, qos
from cairn_core.ros.convert import time_to_msg
from cairn_core.ros.inlet import message_class
from cairn_core.ros.running import CairnNode, run
from cairn_core.scan import Scan
from cairn_core.scan_file import holds_scan
from cairn_core.scan_folders import newest_scan
from cairn_core.settings import configure, setting

_ROLES = ("image", "camera_info", "depth_image", "depth_info", "imu", "pressure", "gnss")
_CLOCK_STEP_NS = 20_000_000


@dataclasses.dataclass(frozen=True)
class Pace:
    rate: float = setting(1.0, "Seconds of the bag for each second.", (0.01, 100.0))


class ReplayStoppedError(CairnError):
    exit_code = 130


class ReplayNode(CairnNode):
    def __init__(self) -> None:
        super().__init__("replay")
        self.out = parameters.out(self)
        self.stages = Stages(
            self, parameters.declare(self, "split", False, "Whether a laptop makes the live map.")
        )
        self.rate = configure(Pace, "replay", {"rate": parameters.declare(self, "rate", 1.0, "Speed.")}).rate
        try:
            self.open_bag()
        except InputError as error:
            message = str(error).replace("reading.depth=", "reading.depth_image=")
            raise InputError(re.sub(r"--set reading\.(\w+)=", r"\1:=", message)) from error
        roles = {role: getattr(self.topics, role) for role in _ROLES}
        self.outlets = {
            topic: self.create_publisher(
                message_class(IMU if role == "imu" else topic.msgtype),
                role,
                qos.SAMPLES if role == "imu" else qos.STREAM,
            )
            for role, topic in roles.items()
            if topic
        }
        if self.odometry:
            self.outlets[self.odometry] = self.create_publisher(Odometry, "odometry_in", qos.SAMPLES)
        self.transforms = self.create_publisher(TFMessage, "/tf_static", qos.STATIC_TF)
        if self.calibration.carried:
            files = self.create_publisher(String, CARRIED_TOPIC, qos.STATIC_TF)
            for text in self.calibration.carried:
                files.publish(String(data=text))
        self.clock = self.create_publisher(Clock, "/clock", qos.STREAM)
        self.sent = dict.fromkeys(self.outlets, 0)

    def open_bag(self) -> None:
        path = parameters.path(self, "bag", "", "The bag to play.")
        reading = parameters.settings(self, ReadingSettings, "reading")
        files = parameters.calibration_files(self)
        source = open_source(path, files, reading)
        if not (source.bag and source.topics):
            raise InputError(f"{path} is no bag, and only a bag can be replayed. Map it with `cairn map`.")
        self.bag, self.topics, self.recording = source.bag, source.topics, Recording(source, None)
        self.calibration = BagCalibration(self.bag, self.topics, files)
        name = parameters.text(self, "odometry_in", "", "The bag's topic of outside poses.")
        self.odometry = choose_odometry(self.bag, name)
        if self.odometry:
            self.calibration.check_odometry(frames_of(self.bag.first(self.odometry))[1])
        elif not (self.topics.imu or self.topics.depth_image):
            raise InputError(no_imu_message(path, "name a nav_msgs/Odometry topic with odometry_in:="))

    def work(self) -> None:
        meter = Meter()
        try:
            with self.interruptible():
                self.await_nodes()
                held = self.held_frames()
                meter.charge("startup")
                if held and all(held):
                    self.stages.pause()
                    print(NOTHING_NEW.format(self.folder), flush=True)
                    if is_finished(self.folder):
                        return
                else:
                    self.play(held)
                    self.land()
                meter.charge("reading")
                report = finish(self.folder, meter)
                print(summary(report, self.folder), flush=True)
                refuse_faulty(report)
        except KeyboardInterrupt:
            remedy = f" `cairn finish {self.out}` finishes what was mapped." if newest_scan(self.out) else ""
            raise ReplayStoppedError(f"The replay was stopped.{remedy * any(self.sent.values())}") from None

    def await_nodes(self) -> None:
        self.stages.await_readers(self.outlets.values())
        recorded = {
            "recorded_image_topic": self.topics.image,
            "recorded_depth_topic": self.topics.depth_image,
        }
        self.stages.tell_tracking({name: topic.name for name, topic in recorded.items() if topic})

    def held_frames(self) -> list[bool]:
        """For each of the bag's frames, whether the scan that is resumed has it. Empty for a new scan."""
        if not ((folder := newest_scan(self.out)) and holds_scan(folder)):
            return []
        self.folder, spans = folder, held_spans(self.recording, folder)
        return [within(spans, shot.stamp_ns) for shot in self.recording.shots()] if spans else []

    def play(self, held: list[bool]) -> None:
        self.transforms.publish(self.calibration.serialized_transforms())
        records = unheld(plain_messages(self.bag, self.topics, self.outlets), self.topics.image, held)
        began_s, clock_ns, frames = time.monotonic(), 0, self.bag.counts[self.topics.image] - sum(held)
        with tqdm(total=frames, desc="Playing", unit=" frames", disable=None) as bar:
            for due_s, (topic, time_ns, cdr) in timed(records):
                time.sleep(max(began_s + due_s / self.rate - time.monotonic(), 0))
                if abs(time_ns - clock_ns) >= _CLOCK_STEP_NS:
                    clock_ns = time_ns
                    self.clock.publish(Clock(clock=time_to_msg(time_ns)))
                self.outlets[topic].publish(bytes(cdr))
                self.sent[topic] += 1
                if topic is self.topics.image:
                    bar.update()
                    self.spin(0.0)

    def land(self) -> None:
        """Let tracking take all that was sent and close the flight, and fusion store its last keyframe."""
        topics = (self.topics.imu, self.odometry, self.topics.image)
        sent = Counts(*(self.sent[topic] if topic else 0 for topic in topics))
        # A join near the end of the flight needs fusion's answer, which a paused tracker would not take.
        received, advice = self.stages.await_tracking(sent)
        failure = InputError if self.stages.rig_is_faulty else NothingMappedError
        self.stages.pause()
        self.stages.await_stored(self.out)
        if not (folder := newest_scan(self.out)):
            raise failure(f"Nothing was mapped. {advice}")
        self.folder, warnings = folder, self.topics.warnings
        for name, got, of in zip(("IMU", "Odometry"), received, sent, strict=False):
            if of:
                print(f"{name:<10}{got} of {of} samples reached tracking", flush=True)
        if received.imu_received < sent.imu_received:
            warnings.append(
                f"Only {received.imu_received} of {sent.imu_received} IMU samples reached tracking."
            )
        with Scan(folder) as scan:
            self.stages.await_map(scan)
            progress = scan.note("tracking")
            scan.set_note("tracking", progress | {"warnings": warnings + progress["warnings"]})


def main() -> int:
    return run(ReplayNode)


if __name__ == "__main__":
    sys.exit(main())
