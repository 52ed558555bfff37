"""Surfels as LAS 1.4, with their normals and sigma as extra fields."""

from pathlib import Path

import laspy
import numpy as np
from laspy.vlrs.known import WktCoordinateSystemVlr
from pyproj import CRS

from cairn_core.geometry import transform_points
from cairn_core.ply import chunks

_STEP_M = 1e-4
_NORMAL = ("NormalX", "NormalY", "NormalZ")


def write_las(path: Path, surfels: np.ndarray, file_from_surfels: np.ndarray, epsg: int | None) -> None:
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.generating_software = "Cairn"
    header.add_extra_dims(
        [
            *(laspy.ExtraBytesParams(name, "f4", "unit normal") for name in _NORMAL),
            laspy.ExtraBytesParams("sigma", "f4", "error along the ray, metres"),
            laspy.ExtraBytesParams("inferred", "u1", "1 if no parallax vouches for it"),
        ]
    )
    header.scales = np.full(3, _STEP_M)
    header.offsets = transform_points(file_from_surfels, surfels["position_m"].mean(0, float)).round()
    header.global_encoding.wkt = True
    if epsg:  # the format asks for the first version of WKT, and laspy's own `add_crs` writes the second
        header.vlrs.append(WktCoordinateSystemVlr(CRS.from_epsg(epsg).to_wkt("WKT1_GDAL")))
    with laspy.open(path, "w", header=header) as file:
        for part in chunks(surfels):
            file.write_points(_records(part, file_from_surfels, header))


def _records(
    surfels: np.ndarray, transform: np.ndarray, header: laspy.LasHeader
) -> laspy.ScaleAwarePointRecord:
    points = laspy.ScaleAwarePointRecord.zeros(len(surfels), header=header)
    points.x, points.y, points.z = transform_points(transform, surfels["position_m"].astype(float)).T
    points.red, points.green, points.blue = surfels["rgb"].T.astype(np.uint16) * 257
    normals = surfels["normal"] @ transform[:3, :3].T
    for name, column in zip(_NORMAL, normals.T / np.linalg.norm(normals, axis=1), strict=True):
        points[name] = column
    points["sigma"], points["inferred"] = surfels["sigma_m"], surfels["inferred"]
    points.return_number[:] = points.number_of_returns[:] = 1
    return points
