"""The body's pose at every frame, from the keyframes' poses and the legs between them."""

from collections.abc import Sequence

import numpy as np

from cairn_core.geometry import Pose, interpolate, invert, pose_from_row


def revised(
    legs: Sequence[np.ndarray], map_from_body: Pose, stretches: np.ndarray
) -> tuple[np.ndarray, Pose]:
    """Stamps and poses of one segment, given its legs' FRAME_POSE tables and its keyframes' poses.

    Each frame is placed from the keyframes at both ends of its leg, and the two are blended by time.
    `stretches` numbers the keyframes' unbroken stretches of tracking, of which a join makes one segment.
    """
    frames, lengths = np.concatenate(legs), [len(leg) for leg in legs]
    stamps_ns, relative = frames["stamp_ns"], pose_from_row(frames["previous_from_body"])
    after = np.repeat(np.arange(len(legs)), lengths)
    before, ends = after - (np.diff(stretches, prepend=-1) == 0)[after], np.cumsum(lengths) - 1
    from_before = map_from_body[before] @ relative
    from_after = (map_from_body @ invert(relative[ends]))[after] @ relative
    start_ns, end_ns = stamps_ns[ends][before], stamps_ns[ends][after]
    share = np.clip((stamps_ns - start_ns) / np.maximum(end_ns - start_ns, 1), 0.0, 1.0)
    return stamps_ns, interpolate(from_before, from_after, share)


def as_published(legs: Sequence[np.ndarray]) -> tuple[np.ndarray, Pose]:
    frames = np.concatenate(legs)
    frames = frames[np.isfinite(frames["live_map_from_body"][:, 0])]
    return frames["stamp_ns"], pose_from_row(frames["live_map_from_body"])
