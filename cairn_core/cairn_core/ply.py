"""`surfels.ply`: a binary point cloud that any PLY reader opens."""

from pathlib import Path

import numpy as np

from cairn_core.files import replacing

_PROPERTIES = {
    "position_m": ("float", "x y z"),
    "normal": ("float", "nx ny nz"),
    "rgb": ("uchar", "red green blue"),
    "radius_m": ("float", "radius"),
    "sigma_m": ("float", "sigma"),
    "inferred": ("uchar", "inferred"),
}


def write_surfels(path: Path, surfels: np.ndarray) -> None:
    """Write an array of SURFEL. The file appears whole or not at all."""
    header = ["ply", "format binary_little_endian 1.0", "comment metres", f"element vertex {len(surfels)}"]
    header += [f"property {kind} {name}" for kind, names in _PROPERTIES.values() for name in names.split()]
    rows = np.empty(len(surfels), [(field, surfels.dtype[field]) for field in _PROPERTIES])
    for field in _PROPERTIES:
        rows[field] = surfels[field]
    with replacing(path) as partial, partial.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        rows.tofile(file)
