"""Moving drafts to when their photos were taken, once the time offset is better known."""

from collections.abc import Sequence

import numpy as np

from cairn_tracking.draft import Draft, latest_gyro
from cairn_tracking.inertial import Delta
from cairn_tracking.samples import covering
from cairn_tracking.state import BIASES


def whole_imu(drafts: Sequence[Draft]) -> np.ndarray:
    imu = np.concatenate([draft.imu for draft in drafts])
    return imu[np.unique(imu["stamp_ns"], return_index=True)[1]]


def state_at(draft: Draft, stamp_ns: int, imu: np.ndarray) -> np.ndarray:
    """At a moment near its own."""
    start_ns, end_ns = sorted((draft.stamp_ns, stamp_ns))
    delta = Delta(covering(imu, start_ns, end_ns), start_ns, end_ns, draft.state[BIASES], draft.noise)
    return delta.predict(draft.state) if stamp_ns > draft.stamp_ns else delta.retrace(draft.state)


def restamp(drafts: Sequence[Draft], offsets_s: Sequence[float], imu: np.ndarray) -> None:
    was_ns = now_ns = -1  # the draft before
    for draft, offset_s in zip(drafts, offsets_s, strict=True):
        stamp_ns = draft.stamp_ns + round((offset_s - draft.offset_s) * 1e9)
        first_ns = int(draft.imu["stamp_ns"][0])
        since_ns = min(first_ns, stamp_ns) if first_ns > was_ns else now_ns  # a wait on the ground stays one
        was_ns, now_ns = draft.stamp_ns, stamp_ns
        draft.state, draft.delta = state_at(draft, stamp_ns, imu), None
        draft.stamp_ns, draft.offset_s, draft.imu = stamp_ns, offset_s, covering(imu, since_ns, stamp_ns)
        draft.gyro = latest_gyro(draft.imu, stamp_ns)
        for frame in draft.frames:
            frame.stamp_ns += round((offset_s - frame.offset_s) * 1e9)
            frame.offset_s = offset_s
