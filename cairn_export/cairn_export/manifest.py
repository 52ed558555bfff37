"""`export.json`, and the names of the files that it describes. See docs/export.md."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from cairn_core.geometry import Pose, make_pose

MANIFEST, REPORT, MODEL = "export.json", "report.html", "model.npz"
POINTS, LAS, SPLATS, COLMAP = "points.ply", "points.las", "splats.ply", "colmap"
FORMAT = "cairn export 1"

# The facade's frame has y up. This is the turn that Blender gives an OBJ or a glTF file as it imports it.
Z_UP_FROM_FACADE: Pose = make_pose(np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]), np.zeros(3))


def read_manifest(folder: Path) -> dict | None:
    return read_json(folder / MANIFEST, FORMAT, "scan scale walls earlier_walls mesh facade_from_map files")


def read_json(path: Path, kind: str, keys: str) -> dict | None:
    """None unless it is there, its `format` is `kind`, and it has all the `keys`."""
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
        return content if content["format"] == kind and content.keys() >= set(keys.split()) else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def write_json(path: Path, content: dict) -> None:
    """For people to read too: a list of numbers keeps to one line."""
    text = json.dumps(content, indent=2, default=_plain, allow_nan=False)
    path.write_text(
        re.sub(r"\[\n[-+.,e0-9\s]+\]", lambda found: json.dumps(json.loads(found[0])), text) + "\n"
    )


def _plain(value: np.ndarray | np.generic) -> Any:
    return value.tolist()
