"""Places on the WGS 84 ellipsoid.

A place is latitude and longitude in degrees, then height above the ellipsoid in metres. `ecef` is the frame
fixed to the Earth's centre, and `local` is east, north and up from an origin. Each function takes one point
or a stack of them.
"""

import numpy as np

_RADIUS_M = 6_378_137.0
_FLATTENING = 1 / 298.257223563
_ECCENTRICITY2 = _FLATTENING * (2 - _FLATTENING)


def ecef_from_place(place: np.ndarray) -> np.ndarray:
    latitude, longitude, height_m = np.radians(place[..., 0]), np.radians(place[..., 1]), place[..., 2]
    normal_m = _normal_m(latitude)
    outward_m = (normal_m + height_m) * np.cos(latitude)
    z_m = (normal_m * (1 - _ECCENTRICITY2) + height_m) * np.sin(latitude)
    return np.stack([outward_m * np.cos(longitude), outward_m * np.sin(longitude), z_m], -1)


def place_from_ecef(ecef_m: np.ndarray) -> np.ndarray:
    x_m, y_m, z_m = np.moveaxis(ecef_m, -1, 0)
    outward_m = np.hypot(x_m, y_m)
    latitude = np.arctan2(z_m, outward_m * (1 - _ECCENTRICITY2))
    for _ in range(4):  # each round gains two digits
        latitude = np.arctan2(z_m + _ECCENTRICITY2 * _normal_m(latitude) * np.sin(latitude), outward_m)
    # Measured along the normal, so that nothing is divided by zero at a pole.
    height_m = outward_m * np.cos(latitude) + z_m * np.sin(latitude) - _RADIUS_M**2 / _normal_m(latitude)
    return np.stack([np.degrees(latitude), np.degrees(np.arctan2(y_m, x_m)), height_m], -1)


def local_from_place(place: np.ndarray, origin: np.ndarray) -> np.ndarray:
    return (ecef_from_place(place) - ecef_from_place(origin)) @ _local_axes(origin).T


def place_from_local(local_m: np.ndarray, origin: np.ndarray) -> np.ndarray:
    return place_from_ecef(ecef_from_place(origin) + local_m @ _local_axes(origin))


def _normal_m(latitude: np.ndarray) -> np.ndarray:
    """From the surface to the Earth's axis, along the normal."""
    return _RADIUS_M / np.sqrt(1 - _ECCENTRICITY2 * np.sin(latitude) ** 2)


def _local_axes(origin: np.ndarray) -> np.ndarray:
    """East, north and up as rows, in ecef."""
    latitude, longitude = np.radians(origin[:2])
    east = np.array([-np.sin(longitude), np.cos(longitude), 0.0])
    up = np.array([np.cos(latitude) * east[1], -np.cos(latitude) * east[0], np.sin(latitude)])
    return np.array([east, np.cross(up, east), up])
