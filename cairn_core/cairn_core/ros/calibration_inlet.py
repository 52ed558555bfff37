"""Gathers a live rig's calibration: from files, CameraInfo, static transforms and a bag that is played."""

from collections.abc import Callable, Sequence
from typing import Any

from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from cairn_core.calibration import CARRIED_TOPIC, Calibration
from cairn_core.ros import parameters, qos
from cairn_core.ros.inlet import Gate, Inlet, info_beside, no_events, take_all
from cairn_core.ros.running import CairnNode

_STATIC_TRANSFORMS = ("/tf_static", "/ap/tf_static")  # ArduPilot has its own


class CalibrationInlet:
    def __init__(self, node: CairnNode, image_topics: Sequence[str]):
        self._node, self._files = node, parameters.calibration_files(node)
        Calibration(self._files)  # a bad file is refused now, not when the first image comes
        # A replay sets this. It tells whether images are rectified, and which camera of a file they are.
        node.declare_parameter("recorded_image_topic", "")
        self._camera_info: CameraInfo | None = None
        self._links: dict[frozenset[str], Any] = {}  # by their two frames
        self._texts: dict[str, None] = {}  # in order, and each once
        topics = [node.resolve_topic_name("camera_info"), *map(info_beside, image_topics)]
        self.info = Inlet(node, topics, [CameraInfo], 1, self._on_camera_info)
        self._gate = Gate()
        self.info.gate.open = self._gate.open = False  # nothing here wakes the node
        self.info.expect(topics[0] if parameters.remapped(node, "camera_info") else topics[1])
        self._subscriptions: list[Any] = []
        for topic in _STATIC_TRANSFORMS:
            self._subscribe(TFMessage, topic, self._on_transforms)
        self._subscribe(String, CARRIED_TOPIC, lambda message: self._texts.setdefault(message.data))

    @property
    def awaits_files(self) -> bool:
        """A bag that carries files is being played, and they have not come yet."""
        return not self._texts and self._node.count_publishers(CARRIED_TOPIC) > 0

    def poll(self) -> None:
        self.info.connect()
        self.info.drain()
        for subscription in self._subscriptions:
            for message, _ in take_all(subscription):
                subscription.callback(message)

    def gathered(self, image_topic: str) -> Calibration:
        topic = self._node.get_parameter("recorded_image_topic").value or image_topic
        calibration = Calibration(self._files, topic, list(self._texts))
        calibration.add_camera_info(self._camera_info)
        calibration.add_transforms(TFMessage(transforms=list(self._links.values())))
        return calibration

    def hint(self) -> str:
        return "" if self._camera_info else f" No CameraInfo came on {self.info.topic}; see camera_info:=."

    def _subscribe(self, kind: Any, topic: str, callback: Callable[[Any], Any]) -> None:
        """Twice: `ros2 bag play` does not latch what its bag does not say was latched."""
        for terms in (qos.STATIC_TF, QoSProfile(depth=qos.STATIC_TF.depth)):
            self._subscriptions.append(
                self._node.create_subscription(
                    kind, topic, callback, terms, callback_group=self._gate, event_callbacks=no_events()
                )
            )

    def _on_camera_info(self, message: CameraInfo) -> None:
        self._camera_info = message

    def _on_transforms(self, message: TFMessage) -> None:
        self._links |= {
            frozenset((link.header.frame_id, link.child_frame_id)): link for link in message.transforms
        }
