"""Binary point clouds that any PLY reader opens."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from cairn_core.files import replacing

_CHUNK = 50_000
_PROPERTIES = {
    "position_m": ("float", "x y z"),
    "normal": ("float", "nx ny nz"),
    "rgb": ("uchar", "red green blue"),
    "radius_m": ("float", "radius"),
    "sigma_m": ("float", "sigma"),
    "inferred": ("uchar", "inferred"),
}


def write_surfels(path: Path, surfels: np.ndarray, comment: str = "metres") -> None:
    """Write an array of SURFEL."""
    write_vertices(path, _PROPERTIES.values(), len(surfels), map(_packed, chunks(surfels)), comment)


def chunks(surfels: np.ndarray) -> Iterator[np.ndarray]:
    """So that writing a file takes no copy of the whole map."""
    return (surfels[first : first + _CHUNK] for first in range(0, len(surfels), _CHUNK))


def _packed(surfels: np.ndarray) -> np.ndarray:
    rows = np.empty(len(surfels), [(field, surfels.dtype[field]) for field in _PROPERTIES])
    for field in _PROPERTIES:
        rows[field] = surfels[field]
    return rows


def write_vertices(
    path: Path, properties: Iterable[tuple[str, str]], count: int, parts: Iterable[np.ndarray], comment: str
) -> None:
    """`properties` are types, each with its names. The file appears whole or not at all."""
    header = ["ply", "format binary_little_endian 1.0", f"comment {comment}", f"element vertex {count}"]
    header += [f"property {kind} {name}" for kind, names in properties for name in names.split()]
    with replacing(path) as partial, partial.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        for rows in parts:
            rows.tofile(file)
