"""The render node: map updates in; the map over the live image, or from any viewpoint, out."""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from cairn_msgs import msg
from cairn_msgs.srv import GetSight, GetSubmaps
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CompressedImage, Image

from cairn_core.camera import Pinhole
from cairn_core.decoding import decode_pose
from cairn_core.geometry import Pose, make_pose
from cairn_core.records import SURFELS_AT_ONCE, Sight
from cairn_core.ros import parameters, qos
from cairn_core.ros.catch_up import Asker
from cairn_core.ros.convert import map_update_from_msg, sight_from_msg
from cairn_core.ros.running import run
from cairn_core.ros.stage import FollowerNode
from cairn_core.ros.standard import depth_to_msg, header, image_to_msg, jpeg_to_msg
from cairn_core.strain import Thermometer, give_way
from cairn_render.backdrop import backdrop
from cairn_render.backends import Backend, BackendError, CpuBackend
from cairn_render.choice import choose_backend
from cairn_render.picture import Look, Picture
from cairn_render.settings import RenderSettings
from cairn_render.viewer import Viewer
from cairn_render.warm_up import warm_up

_REPEAT_S = 1.0  # an unchanged view is sent again, for whoever has just begun to watch
_HOT_PERIOD_S = 1.0
_SURFELS_A_TICK = 350_000
_NO_SEGMENT = -1
# A viewpoint has x ahead and z up.
_VIEWPOINT_FROM_CAMERA = make_pose(np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))

# A topic's type, the look that it shows (with none, depth in metres), and its message from that image.
_OUTPUTS: dict[str, tuple[Any, Look | None, Callable[[Any, np.ndarray], Any]]] = {
    "view": (Image, "colour", image_to_msg),
    "view/compressed": (CompressedImage, "colour", jpeg_to_msg),
    "view_depth": (Image, None, depth_to_msg),
    "view_normals": (Image, "normals", image_to_msg),
    "view_confidence": (Image, "confidence", image_to_msg),
}


class RenderNode(FollowerNode[RenderSettings]):
    def __init__(self) -> None:
        super().__init__("render", RenderSettings, warm_up)
        self.map_frame, self.camera_frame = (parameters.frame(self, role) for role in ("map", "camera"))
        self.backend: Backend = CpuBackend()
        self.map_from_eye: Pose | None = None  # with none, the drone's camera is the eye
        self.announced = (0, 0)  # the scan and the revision of the newest update heard of
        self.views, self.drawn_s, self.drawn_ns = 0, 0.0, 0
        self.thermometer, self.rested_s = Thermometer(), 0.0

    def start(self) -> None:
        # No signal cuts this short: that could lose a Vulkan object between its making and its noting.
        self.backend, sentence = choose_backend(self.settings.backend)
        self.get_logger().info(sentence)
        give_way(self.stage)
        super().start()
        self.outputs = [
            (self.create_publisher(kind, topic, qos.PICTURE), look, to_msg)
            for topic, (kind, look, to_msg) in _OUTPUTS.items()
        ]
        self.fusion = Asker(self, GetSubmaps, "get_submaps", self.on_submaps)
        self.tracking = Asker(self, GetSight, "get_sight", self.on_sight)
        self.create_subscription(PoseStamped, "viewpoint", self.on_viewpoint, qos.PICTURE)
        self.create_subscription(msg.MapUpdate, "map_update", self.on_update, qos.MAP_UPDATES)
        self.create_timer(1 / self.settings.rate_hz, self.tick)

    def begin_scan(self) -> None:
        self.viewer = Viewer(self.backend)
        self.revision, self.changed = 0, False

    def follow_poses(self) -> None:
        self.changed = True

    def on_update(self, message: msg.MapUpdate) -> None:
        self.announced = (message.newest.scan, message.revision)
        if self.announced == (self.poses.scan, self.revision + 1):
            self.viewer.apply(map_update_from_msg(message))
            self.revision, self.changed = message.revision, True

    def on_submaps(self, answer: GetSubmaps.Response) -> None:
        update = map_update_from_msg(answer.map)
        if update.newest.scan == self.poses.scan and update.revision > self.revision:
            if answer.afresh:
                self.viewer = Viewer(self.backend)
            self.viewer.apply(update)
            self.revision, self.changed = update.revision, True

    def on_viewpoint(self, message: PoseStamped) -> None:
        frame, pose = message.header.frame_id, decode_pose(message.pose)
        if not frame:
            self.map_from_eye, self.changed = None, True
        elif frame == self.map_frame and pose is not None:
            self.map_from_eye, self.changed = pose @ _VIEWPOINT_FROM_CAMERA, True
        else:
            self.warn_once(
                f"A viewpoint was left out. Give a pose in {self.map_frame} with a unit quaternion, "
                "or no frame_id for the drone's camera."
            )

    def tick(self) -> None:
        if self.behind():
            self.fusion.ask(since=self.revision, most_surfels=SURFELS_AT_ONCE)
        if self.watched() and time.monotonic() > self.rested_s:
            self.tracking.ask()

    def watched(self) -> list:
        return [output for output in self.outputs if output[0].get_subscription_count()]

    def on_sight(self, answer: GetSight.Response) -> None:
        if (sight := sight_from_msg(answer)) and (watched := self.watched()):
            moved_on = self.map_from_eye is None and sight.frame.stamp_ns != self.drawn_ns
            if moved_on or self.changed or time.monotonic() > self.drawn_s + _REPEAT_S:
                self.show(sight, watched)

    def show(self, sight: Sight, outputs: list) -> None:
        began_s = time.monotonic()
        frame, width, own_camera = sight.frame, self.settings.width_px, self.map_from_eye is None
        lens = frame.camera.pinhole
        view = lens.resized(width, round(lens.height * width / lens.width))
        picture = self.draw(*self.place(sight), view)
        under = backdrop(frame.photo, frame.camera, view) if own_camera else None
        head = header(frame.stamp_ns, self.camera_frame if own_camera else self.map_frame)
        looks = {look for _, look, _ in outputs}
        images = {look: picture.rgb(look, under) if look else picture.depth_m() for look in looks}
        for publisher, look, to_msg in outputs:
            publisher.publish(to_msg(head, images[look]))
        self.views, self.changed = self.views + 1, False
        self.drawn_s, self.drawn_ns = time.monotonic(), frame.stamp_ns
        self.rested_s = began_s + self.period_s(self.drawn_s - began_s, picture.surfels_drawn)

    def period_s(self, took_s: float, surfels: int) -> float:
        """Resting as long as a view took leaves half a core, and more to whatever slowed it down."""
        ticks = round(surfels / _SURFELS_A_TICK) - 0.5  # so that a whole building costs what a wall does
        return max(2 * took_s, ticks / self.settings.rate_hz, _HOT_PERIOD_S * self.thermometer.is_hot())

    def place(self, sight: Sight) -> tuple[int, Pose]:
        """The segment to show, and the eye's pose in it. Both go by the table, which loops change."""
        scan, _, row = sight.frame.key
        if self.map_from_eye is not None and len(self.poses):
            return int(self.poses.segments[-1]), self.map_from_eye
        if scan == self.poses.scan and row < len(self.poses) and sight.keyframe_from_camera is not None:
            return int(self.poses.segments[row]), self.poses.map_from_camera[row] @ sight.keyframe_from_camera
        return _NO_SEGMENT, np.eye(4)

    def draw(self, segment: int, map_from_eye: Pose, view: Pinhole) -> Picture:
        try:
            return self.viewer.draw(self.poses, segment, map_from_eye, view, self.map_from_eye is None)
        except BackendError as error:
            self.backend.close()
            self.backend = CpuBackend()
            self.viewer.scene.move_to(self.backend)
            self.warn_once(f"{error} Drawing with {self.backend.name} from now on.")
            return self.viewer.draw(self.poses, segment, map_from_eye, view, self.map_from_eye is None)

    def commit(self) -> None:
        super().commit()
        self.backend.close()

    def behind(self) -> bool:
        return self.announced[0] == self.poses.scan and self.announced[1] > self.revision

    def status(self) -> tuple[str, dict[str, Any]]:
        figures = {"backend": self.backend.name, "revision": self.revision, "views": self.views}
        return "Catching up with fusion." * self.behind(), figures


def main() -> int:
    return run(RenderNode)


if __name__ == "__main__":
    sys.exit(main())
