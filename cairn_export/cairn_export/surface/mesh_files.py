"""OBJ and binary glTF. Neither has normals: readers then shade each face flat, which keeps edges crisp."""

import json
import struct
from pathlib import Path

import numpy as np

from cairn_export.surface.records import Mesh

_FLOAT, _UNSIGNED, _VERTICES, _INDICES, _CLAMP = 5126, 5125, 34962, 34963, 33071  # glTF's names for them


def write_obj(path: Path, mesh: Mesh, texture: str) -> None:
    """And its material, beside it."""
    material = path.with_suffix(".mtl")
    material.write_text(f"newmtl facade\nKa 0 0 0\nKd 1 1 1\nKs 0 0 0\nillum 1\nmap_Kd {texture}\n")
    with path.open("w") as file:
        file.write(f"# Metres, Y up\nmtllib {material.name}\no facade\n")
        file.write(_lines("v %.5f %.5f %.5f", mesh.vertices_m))
        file.write(_lines("vt %.7f %.7f", mesh.uv))
        file.write("usemtl facade\ns off\n")
        file.write(_lines("f %d/%d %d/%d %d/%d", np.repeat(mesh.triangles + 1, 2, axis=1)))


def _lines(form: str, rows: np.ndarray) -> str:
    """As `np.savetxt` gives them, several times as fast."""
    return f"{form}\n" * len(rows) % tuple(rows.ravel().tolist())


def write_glb(path: Path, mesh: Mesh, jpeg: bytes) -> None:
    vertices_m, uv = mesh.vertices_m.astype("<f4"), (mesh.uv * (1, -1) + (0, 1)).astype("<f4")  # v runs down
    parts = [vertices_m.tobytes(), uv.tobytes(), mesh.triangles.astype("<u4").tobytes(), jpeg]
    starts = np.cumsum([0, *map(len, parts)]).tolist()
    views = [{"buffer": 0, "byteOffset": starts[k], "byteLength": len(part)} for k, part in enumerate(parts)]
    for view, target in zip(views, (_VERTICES, _VERTICES, _INDICES), strict=False):
        view["target"] = target
    bounds = {"min": vertices_m.min(0).tolist(), "max": vertices_m.max(0).tolist()}
    document = {
        "asset": {"version": "2.0", "generator": "Cairn"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": "facade", "mesh": 0}],
        "meshes": [
            {"primitives": [{"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "indices": 2, "material": 0}]}
        ],
        "materials": [
            {
                "name": "facade",
                "pbrMetallicRoughness": {"baseColorTexture": {"index": 0}, "metallicFactor": 0},
            }
        ],
        "textures": [{"source": 0, "sampler": 0}],
        "samplers": [{"wrapS": _CLAMP, "wrapT": _CLAMP}],
        "images": [{"bufferView": 3, "mimeType": "image/jpeg"}],
        "accessors": [
            {"bufferView": 0, "componentType": _FLOAT, "count": len(uv), "type": "VEC3", **bounds},
            {"bufferView": 1, "componentType": _FLOAT, "count": len(uv), "type": "VEC2"},
            {"bufferView": 2, "componentType": _UNSIGNED, "count": mesh.triangles.size, "type": "SCALAR"},
        ],
        "bufferViews": views,
        "buffers": [{"byteLength": starts[-1]}],
    }
    body = _chunk(b"JSON", json.dumps(document).encode(), b" ") + _chunk(b"BIN\0", b"".join(parts), b"\0")
    path.write_bytes(b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body)


def _chunk(kind: bytes, data: bytes, padding: bytes) -> bytes:
    data += padding * (-len(data) % 4)
    return struct.pack("<I", len(data)) + kind + data
