"""`projectors/NAME/projector.json`. Its pose is kept in the scan's frame, which a new export leaves alone."""

import math
import re
import unicodedata
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from cairn_core.errors import InputError
from cairn_core.geometry import Pose, make_pose, transform_points
from cairn_export.manifest import Z_UP_FROM_FACADE, read_json
from cairn_export.projection.projector import Projector

FOLDER, FILE, FORMAT = "projectors", "projector.json", "cairn projector 1"

_NAME = re.compile(r"\w([\w .+()-]{0,48}[\w+()-])?")
_DEVICES = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9])(\..*)?", re.IGNORECASE)  # of Windows
_SENSOR_MM, _NEAR_M, _FAR_M = 36.0, 0.1, 1000.0
_BACKWARDS = np.diag([1.0, -1.0, -1.0, 1.0])  # 3D programs' cameras look along -z, with y up


def folder_of(export: Path, name: str) -> Path:
    """The name is safe on any system that the folder may be copied to."""
    name = unicodedata.normalize("NFC", name)
    if not _NAME.fullmatch(name) or _DEVICES.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a projector's folder. Use up to 50 letters, digits, spaces and dashes, "
            "like left-2."
        )
    alike = [path for path in saved_in(export) if path.name.casefold() == name.casefold()]
    return alike[0] if alike else export / FOLDER / name


def saved_in(export: Path) -> list[Path]:
    return sorted(path.parent for path in (export / FOLDER).glob(f"*/{FILE}"))


def read_saved(folder: Path) -> dict | None:
    keys = "lens map_from_projector facade_from_map scan fit_px predicted_miss advice points files"
    return read_json(folder / FILE, FORMAT, keys)


def restore(saved: dict, facade_from_map: np.ndarray) -> Projector:
    lens, pose = saved["lens"], _carried(facade_from_map, np.array(saved["map_from_projector"]))
    (width, height), shift = lens["size_px"], (lens["shift_right"], lens["shift_up"])
    return Projector((width, height), lens["throw_ratio"], shift, pose)


def describe(projector: Projector, facade_from_map: np.ndarray) -> dict:
    """In the terms that projection programs take."""
    (width, height), (right, up), view = projector.size_px, projector.shift, projector.view
    camera = projector.model_from_projector @ _BACKWARDS
    depth = [0.0, 0.0, (_FAR_M + _NEAR_M) / (_NEAR_M - _FAR_M), 2 * _FAR_M * _NEAR_M / (_NEAR_M - _FAR_M)]
    clip = [
        [2 * view.fx / width, 0, 2 * right, 0],
        [0, 2 * view.fy / height, 2 * up, 0],
        depth,
        [0, 0, -1, 0],
    ]
    return {
        "lens": {
            "size_px": projector.size_px,
            "throw_ratio": projector.throw_ratio,
            "shift_right": right,
            "shift_up": up,
            "horizontal_fov_deg": round(math.degrees(2 * math.atan(width / 2 / view.fx)), 4),
            "vertical_fov_deg": round(math.degrees(2 * math.atan(height / 2 / view.fy)), 4),
        },
        "obj": {**_placed(camera), "world_from_camera": camera, "opengl_projection": np.array(clip)},
        "blender": {
            **_placed(Z_UP_FROM_FACADE @ camera),
            "sensor_fit": "HORIZONTAL",
            "sensor_width_mm": _SENSOR_MM,
            "focal_length_mm": round(_SENSOR_MM * projector.throw_ratio, 5),
            "shift_x": round(right, 6),
            "shift_y": round(up * height / width, 6),
        },
        "opencv": {
            "camera_matrix": view.matrix,
            "projector_from_obj": np.linalg.inv(projector.model_from_projector),
        },
        "map_from_projector": _carried(np.linalg.inv(facade_from_map), projector.model_from_projector),
        "facade_from_map": facade_from_map,
    }


def is_stale(saved: dict, manifest: dict) -> bool:
    """Whether the map itself has moved since the projector was solved."""
    return any(saved["scan"][key] != manifest["scan"][key] for key in ("id", "poses"))


def outdated(export: Path, manifest: dict) -> list[str]:
    """What a new export means for the projectors in its folder."""
    warnings = []
    for folder in saved_in(export):
        if not (saved := read_saved(folder)):
            continue
        if is_stale(saved, manifest):
            warnings.append(
                f"Projector {folder.name} is stale: the map has changed. Solve it again with --points."
            )
        elif not np.allclose(saved["facade_from_map"], manifest["facade_from_map"], 0, 1e-5):
            warnings.append(
                f"Projector {folder.name}'s pictures are still right, "
                "but its position is stated for the earlier "
                "scale and origin. `cairn projector` with its name states it anew."
            )
    return warnings


def _placed(world_from_camera: Pose) -> dict:
    """The turns are about the world's axes, x first."""
    turns_deg = Rotation.from_matrix(world_from_camera[:3, :3]).as_euler("xyz", degrees=True)
    return {"position_m": world_from_camera[:3, 3].round(4), "rotation_xyz_deg": turns_deg.round(5)}


def _carried(a_from_b: np.ndarray, b_from_projector: Pose) -> Pose:
    """`a_from_b` may scale, and the result is rigid: a projector's picture does not depend on the scale."""
    turn = a_from_b[:3, :3] / np.cbrt(np.linalg.det(a_from_b[:3, :3]))
    return make_pose(turn @ b_from_projector[:3, :3], transform_points(a_from_b, b_from_projector[:3, 3]))
