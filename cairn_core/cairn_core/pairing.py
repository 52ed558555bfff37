"""Gives each image the depth image that is nearest in time, whichever of the two arrives first."""

from collections import deque
from typing import Generic, TypeVar

Image = TypeVar("Image")
Depth = TypeVar("Depth")

FARTHEST_NS = 35_000_000  # half a period at 15 Hz, and a little
_SILENT = 6  # times the patience: the depth camera has stopped, and no image waits for it
_MOST_HELD = 100


class Pairing(Generic[Image, Depth]):
    """Images come out in their order. No depth image is given out twice."""

    def __init__(self, patience_ns: int):
        """An image goes on without depth once there are others that much later."""
        self._patience_ns = patience_ns
        self._images: deque[tuple[int, Image]] = deque()
        self._depths: deque[tuple[int, Depth]] = deque(maxlen=_MOST_HELD)
        self._image_ns: int | None = None  # of the last that was given out
        self._depth_ns: int | None = None
        self._depth_step_ns = 0

    @property
    def waiting(self) -> int:
        return len(self._images)

    def add_image(self, stamp_ns: int, image: Image) -> list[tuple[Image, Depth | None]]:
        self._images.append((stamp_ns, image))
        return self._ready()

    def add_depth(self, stamp_ns: int, depth: Depth) -> list[tuple[Image, Depth | None]]:
        self._depths.append((stamp_ns, depth))
        step_ns = 0 if self._depth_ns is None else stamp_ns - self._depth_ns
        self._depth_ns, self._depth_step_ns = stamp_ns, min(max(step_ns, 0), 2 * FARTHEST_NS)
        return self._ready()

    def flush(self) -> list[tuple[Image, Depth | None]]:
        return [self._pair() for _ in range(len(self._images))]

    def _ready(self) -> list[tuple[Image, Depth | None]]:
        pairs = []
        while self._images and not self._may_improve(self._images[0][0]):
            pairs.append(self._pair())
        return pairs

    def _may_improve(self, stamp_ns: int) -> bool:
        """Whether a depth image that is yet to come could be the nearest."""
        patient = 0 <= self._images[-1][0] - stamp_ns < self._patience_ns and len(self._images) < _MOST_HELD
        return patient and (
            self._depth_ns is None
            or self._depth_step_ns / 2 < stamp_ns - self._depth_ns < _SILENT * self._patience_ns
        )

    def _pair(self) -> tuple[Image, Depth | None]:
        stamp_ns, image = self._images.popleft()
        # A depth image that is much nearer to the next image is left for that one.
        step_ns = 0 if self._image_ns is None else stamp_ns - self._image_ns
        limit_ns, self._image_ns = min(0.6 * step_ns, FARTHEST_NS) if step_ns > 0 else FARTHEST_NS, stamp_ns
        gaps_ns = [abs(depth_ns - stamp_ns) for depth_ns, _ in self._depths]
        if not gaps_ns or min(gaps_ns) > limit_ns:
            return image, None
        for _ in range(gaps_ns.index(min(gaps_ns))):
            self._depths.popleft()
        return image, self._depths.popleft()[1]
