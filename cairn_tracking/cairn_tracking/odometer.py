"""What the tracker asks of a source of poses, for one segment."""

from typing import Protocol

import numpy as np

from cairn_core.records import DepthFrame, ModelView
from cairn_tracking.draft import Draft
from cairn_tracking.tracks import Tracks
from cairn_tracking.window import Window

NOT_MOVED = "The camera has not moved, so no distance can be measured. Fly a metre or two sideways or up."


class Odometer(Protocol):
    window: Window
    turn_rate_rad_s: np.ndarray
    metric: bool  # whether the state is in metres yet
    confirmed: bool  # whether anything but the IMU vouches for the newest frame
    parked: bool  # whether it has stood still since the last keyframe, so that nothing need be kept
    keyframe_due: bool

    @property
    def state(self) -> np.ndarray:
        """At the newest frame."""

    def predict(self, stamp_ns: int) -> np.ndarray:
        """Advance to a frame. Returns the body's turn, previous_from_body."""

    def correct(self, tracks: Tracks) -> None: ...

    def add_keyframe(self, draft: Draft, tracks: Tracks) -> None: ...

    @property
    def lacks_anchors(self) -> bool: ...

    def learn(self, depth: DepthFrame | ModelView, tracks: Tracks) -> None: ...

    def advice(self) -> str: ...

    def loss(self) -> str:
        """Why the segment must end, if it must."""
