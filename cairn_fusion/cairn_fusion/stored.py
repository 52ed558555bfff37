"""The map that fusion goes on from, after a restart or with a second battery."""

import numpy as np

from cairn_core.records import Key, KeyframePoses, MapUpdate
from cairn_core.scan import Edition, Scan


def stored_map(scan: Scan, poses: KeyframePoses) -> tuple[Edition, MapUpdate] | None:
    """The whole of it: the finished one if these poses begin with the finished ones."""
    if summary := scan.note("final"):
        final = scan.poses("final")
        if len(final) <= len(poses) and np.allclose(
            final.map_from_camera, poses.map_from_camera[: len(final)], rtol=0, atol=1e-9
        ):
            newest = Key(poses.scan, int(final.segments[-1]), len(final) - 1)
            return "final", MapUpdate(newest, 0, scan.fused_submaps(), [], summary["samples"])
    note = scan.note("fusion")
    if not note or (index := min(note["newest"], len(poses) - 1)) < 0:
        return None
    submaps = [submap for submap in scan.submaps("landed") if submap.key.keyframe < len(poses)]
    newest = Key(poses.scan, int(poses.segments[index]), index)
    return "landed", MapUpdate(newest, 0, submaps, [], note["samples"])
