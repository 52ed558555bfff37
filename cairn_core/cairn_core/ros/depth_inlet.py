"""A depth camera's topics: its images are paired with the colour camera's, and registered to them."""

from collections.abc import Callable
from typing import Any

from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from cairn_core.calibration import Calibration
from cairn_core.camera import Camera
from cairn_core.decoding import stamp_ns
from cairn_core.depth_images import decode_depth
from cairn_core.errors import InputError
from cairn_core.measurements import DepthImage
from cairn_core.pairing import Pairing
from cairn_core.registration import Registration
from cairn_core.ros import parameters
from cairn_core.ros.inlet import Inlet, info_beside
from cairn_core.ros.running import CairnNode

_QUEUE = 30
_PATIENCE_NS = 300_000_000


class DepthInlet:
    def __init__(self, node: CairnNode):
        # It gets each image that was given to `add_image`, with its depth.
        self.on_pair: Callable[[Any, Callable[[], DepthImage] | None], None] = lambda *_: None
        names = parameters.rig_topics(node, "depth_image")
        topics = [name + transport for name in names for transport in ("", "/compressedDepth")]
        self.images = Inlet(node, topics, (Image, CompressedImage), _QUEUE, self._on_depth)
        infos = [node.resolve_topic_name("depth_info"), *map(info_beside, names)]
        self._infos = Inlet(node, infos, [CameraInfo], 1, self._on_info)
        self._node = node
        # A replay sets it: the name tells if it is rectified.
        node.declare_parameter("recorded_depth_topic", "")
        required = parameters.text(
            node, "depth_camera", "auto", "`required` waits for depth_image; or `auto`."
        )
        if required not in ("auto", "required"):
            raise InputError(f"depth_camera cannot be {required!r}. Give auto or required.")
        self._named = required == "required" or parameters.remapped(node, "depth_image")
        self._in_settings = len(names) > 1
        self.frame: str | None = None  # once a depth image has come
        self._info: CameraInfo | None = None
        self._pairing: Pairing[Any, Any] = Pairing(_PATIENCE_NS)
        self._unpaired = 0  # frames in a row
        self._registration: Registration | None = None

    @property
    def wanted(self) -> bool:
        return self._named or self._in_settings or self.images.offered

    def confine(self, prefix: str) -> None:
        self._in_settings = False
        for inlet in (self.images, self._infos):
            inlet.confine(prefix)

    def connect(self) -> None:
        self.images.connect()
        if self.images.offered and not self._registration:
            self._infos.connect()

    def calibrate(self, calibration: Calibration, camera: Camera, camera_frame: str) -> None:
        assert self.frame is not None
        topic = self._node.get_parameter("recorded_depth_topic").value or self.images.topic
        self._registration = calibration.registration(camera, camera_frame, self.frame, self._info, topic)
        self._infos.close()

    def add_image(self, image_ns: int, image: Any) -> None:
        self._hand_over(self._pairing.add_image(image_ns, image))

    def flush(self) -> None:
        self.images.drain()
        self._hand_over(self._pairing.flush())

    def trouble(self) -> str:
        if self._unpaired < _QUEUE:
            return ""
        return (
            f"The images on {self.images.topic} do not meet the camera's: they are stamped by another "
            f"clock, or come over {_PATIENCE_NS / 1e9} s later. Have the driver synchronise the two."
        )

    def _on_depth(self, message: Any) -> None:
        self.frame = message.header.frame_id
        self._hand_over(self._pairing.add_depth(stamp_ns(message.header.stamp), message))

    def _hand_over(self, pairs: list[tuple[Any, Any]]) -> None:
        for image, depth in pairs:
            self._unpaired = 0 if depth else self._unpaired + 1
            self.on_pair(image, depth and self._decoder(depth))

    def _decoder(self, message: Any) -> Callable[[], DepthImage]:
        registration = self._registration
        assert registration
        return lambda: registration(decode_depth(message))

    def _on_info(self, message: CameraInfo) -> None:
        self._info = message
