"""The recorder node: the rig's topics to a bag, as they come and without decoding them."""

import json
import math
import shutil
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from rclpy.serialization import serialize_message
from std_msgs.msg import String

from cairn_bringup.recorder.bag_writer import new_folder
from cairn_bringup.recorder.choice import choose_images, choose_small, is_a_rigs
from cairn_bringup.recorder.settings import Limits
from cairn_bringup.recorder.spool import Spool
from cairn_bringup.recordings.bag import Record, Topic
from cairn_bringup.recordings.camera_topics import CAMERA_INFO, IMAGES
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.recordings.topics import TRANSFORMS
from cairn_core.calibration import CARRIED_TOPIC, Calibration
from cairn_core.calibration_texts import read_texts
from cairn_core.decoding import is_empty_image
from cairn_core.errors import InputError
from cairn_core.files import replacing
from cairn_core.ros import parameters, qos
from cairn_core.ros.inlet import Inlet
from cairn_core.ros.running import CairnNode, run

_ROLES = {"image": "image", "imu": "imu", "depth": "depth_image", "pressure": "pressure", "gnss": "gnss"}
_DRAIN_S, _LOOK_S = 0.1, 0.5
_PATIENCE_S = 2.0  # for a topic's first message
_OVERDUE_S = 5.0  # for the first image, from the start
_EMPTY = 3  # images with no pixels, which a driver may send before it has noticed its subscriber
_FRAME_QUEUE = 60
_UNHEARD = "No sensor was heard. Start the drivers, and check ROS_DOMAIN_ID."


class RecorderNode(CairnNode):
    def __init__(self) -> None:
        super().__init__("recorder")
        self.limits = parameters.settings(self, Limits, "recorder")
        names: dict[str, Any] = {key: parameters.rig_topic(self, topic) for key, topic in _ROLES.items()}
        self.named = ReadingSettings(**names)
        self.alone = parameters.declare(self, "alone", True, "If not, it stays to say why it has stopped.")
        self.graph_file = parameters.text(self, "graph_file", "", "Where to tell `listen` how it goes.")
        files = parameters.calibration_files(self)
        Calibration(files)  # a bad file is refused now, not after the flight
        texts = [each.text for each in read_texts(files)]
        folder = new_folder(parameters.path(self, "bag", "cairn-bag", "The bag's folder."))
        self.inlets: dict[Topic, Inlet] = {}
        self.cameras: dict[str, tuple[Topic, float]] = {}  # the copy that is taken, and since when
        self.offered: set[Topic] = set()
        self.batch: list[Record] = []
        self.spoken: dict[Topic, float] = {}  # since when, of the sensors
        self.began_s = time.monotonic()
        self.epoch_ns, self.time_ns = time.time_ns() - time.monotonic_ns(), 0
        self.note_graph()
        self.carried = len(texts)
        self.spool = Spool(folder, self.limits)
        if texts:
            topic = Topic(CARRIED_TOPIC, "std_msgs/msg/String")
            self.spool.announce(topic, latched=True)
            self.batch += [(topic, time.time_ns(), serialize_message(String(data=text))) for text in texts]
        self.get_logger().info(f"Recording to {folder}.")

    def work(self) -> None:
        looking, draining = self.create_timer(_LOOK_S, self.look), self.create_timer(_DRAIN_S, self.drain)
        while not (self.stopping or self.spool.stopped or self.time_is_up()):
            self.spin(_DRAIN_S)
        self.drain()
        for timer in (looking, draining):
            timer.cancel()
        for inlet in self.inlets.values():
            inlet.close()
        self.warn_once(self.spool.stopped)
        if not self.alone:
            super().work()

    def time_is_up(self) -> bool:
        return 0 < self.limits.seconds < time.monotonic() - self.first_s()

    def first_s(self) -> float:
        """When the first image came; or until one does, when it is overdue."""
        firsts_s = [since_s for topic, since_s in self.spoken.items() if topic.msgtype in IMAGES]
        return min(firsts_s, default=self.began_s + _OVERDUE_S)

    def look(self) -> None:
        topics = [Topic(name, kind) for name, kinds in self.get_topic_names_and_types() for kind in kinds]
        offered = {topic for topic in topics if is_a_rigs(topic) and self.count_publishers(topic.name)}
        for topic in choose_small(offered, self.named):
            self.take(topic)
        # A driver's copies of an image are discovered one by one, so they are chosen among a look later.
        known = choose_images(self.offered, self.named)
        for camera, copies in choose_images(offered, self.named).items():
            if camera in known:
                self.take_camera(camera, copies)
        self.offered |= offered
        self.warn_once(self.status()[0], "status")

    def take_camera(self, camera: str, copies: list[Topic]) -> None:
        """The best copy; or the next, if that has never spoken: a codec may refuse the camera's format."""
        topic, since_s = self.cameras.setdefault(camera, (copies[0], time.monotonic()))
        inlet = self.inlets.get(topic)
        # A driver that has not begun is silent on every copy. Its CameraInfo tells when it has.
        infos_s = [self.spoken.get(info, math.inf) for info in self.inlets if info.msgtype == CAMERA_INFO]
        overdue = time.monotonic() > max(since_s, min(infos_s, default=since_s)) + _PATIENCE_S
        if inlet and topic not in self.spoken and len(copies) > 1 and (overdue or inlet.received > _EMPTY):
            inlet.close()
            inlet.received = 0
            topic = copies[(copies.index(topic) + 1) % len(copies)] if topic in copies else copies[0]
            self.cameras[camera] = topic, time.monotonic()
        self.take(topic)

    def take(self, topic: Topic) -> None:
        if topic not in self.inlets:
            depth = _FRAME_QUEUE if topic.msgtype in IMAGES else qos.SAMPLES.depth
            self.inlets[topic] = Inlet(
                self, [topic.name], [topic.msgtype], depth, partial(self.keep, topic), raw=True
            )
            self.inlets[topic].gate.open = False
            self.spool.announce(topic, latched=_is_static(topic))
        self.inlets[topic].connect()
        self.warn_once(self.inlets[topic].lack)

    def keep(self, topic: Topic, cdr: bytes) -> None:
        if topic.msgtype in IMAGES and is_empty_image(cdr):
            return
        self.batch.append((topic, self.inlets[topic].arrival_ns, cdr))
        if topic not in self.spoken and not _is_static(topic):
            self.spoken[topic] = time.monotonic()
            self.note_graph()

    def note_graph(self) -> None:
        if self.graph_file:
            with replacing(Path(self.graph_file)) as file:
                file.write_text(json.dumps({"advertised": sorted(self.offered), "began_s": self.first_s()}))

    def drain(self) -> None:
        for inlet in self.inlets.values():
            inlet.drain()
        # Times of recording never step, as a board's clock does when it first meets a network.
        steady_ns = self.epoch_ns + time.monotonic_ns()
        shift_ns = steady_ns - time.time_ns()
        for topic, arrival_ns, cdr in sorted(self.batch, key=lambda record: record[1]):
            self.time_ns = max(self.time_ns, min(arrival_ns + shift_ns, steady_ns))
            self.spool.add(topic, self.time_ns, cdr)
        self.batch.clear()

    def status(self) -> tuple[str, dict[str, Any]]:
        spool, inlets = self.spool, self.inlets
        figures = {"bag": spool.folder, "megabytes": round(spool.size / 1e6, 1), "messages": spool.messages}
        figures |= {"images_dropped": spool.images_dropped, "recording": not spool.stopped}
        figures |= {"lost": sum(inlet.lost for topic, inlet in inlets.items() if not _is_static(topic))}
        if spool.stopped:
            return spool.stopped, figures
        if spool.images_dropped:
            return "The card was too slow, and images are missing from the bag. Use a faster one.", figures
        if time.monotonic() > self.first_s() and not any(topic.msgtype in IMAGES for topic in self.spoken):
            return f"No image has come from {self.named.image or 'any camera'}. Check its driver.", figures
        return "", figures

    def commit(self) -> None:
        self.spool.close()
        self.warn_once(self.spool.stopped)
        self.note_graph()
        if self.graph_file or (self.spoken and self.spool.messages > self.carried):
            self.get_logger().info(f"{self.spool.folder} holds {self.spool.messages:,} messages.")
            return
        shutil.rmtree(self.spool.folder, ignore_errors=True)  # it is this node's own, and empty
        if self.alone:
            raise InputError(f"There is no bag. {self.spool.stopped or _UNHEARD}")


def _is_static(topic: Topic) -> bool:
    return topic.msgtype == TRANSFORMS


def main() -> int:
    return run(RecorderNode)


if __name__ == "__main__":
    sys.exit(main())
