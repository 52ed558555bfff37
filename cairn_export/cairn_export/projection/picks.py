"""The table's rows as points of the model."""

import numpy as np

from cairn_core.errors import InputError
from cairn_core.geometry import invert, transform_points
from cairn_export.manifest import Z_UP_FROM_FACADE
from cairn_export.projection.model import Model
from cairn_export.projection.point_table import Row
from cairn_export.projection.solving import Picks


def locate(rows: list[Row], model: Model, saved_points: list[dict]) -> Picks:
    """A row that was solved with before stays on its spot, whatever a new export calls that spot."""
    saved = {(point["frame"], point["wall"], *point["place"]): point for point in saved_points}
    points_m = [
        _spot_m(row, point, model)
        if (point := saved.get((row.frame, row.wall, *row.place)))
        else _point_m(row, model)
        for row in rows
    ]
    pixels = np.array([row.pixel for row in rows]).reshape(-1, 2)
    return Picks([row.name for row in rows], np.array(points_m).reshape(-1, 3), pixels)


def _spot_m(row: Row, point: dict, model: Model) -> np.ndarray:
    if (map_from_earlier := model.hosts.map_from_earlier(point["host"])) is None:
        raise InputError(
            f"Point {row.name} was picked on the export of another map. Find each point again in this one; "
            "the projector's pixels hold if it has not moved. If you have, give the projector a new name."
        )
    return transform_points(model.facade_from_map @ map_from_earlier, np.array(point["map_m"]))


def _point_m(row: Row, model: Model) -> np.ndarray:
    if row.frame == "elevation":
        if not 1 <= row.wall <= len(model.layouts):
            raise InputError(
                f"Point {row.name} is on wall {row.wall}. Give a wall from 1 to {len(model.layouts)}."
            )
        if (point_m := model.point_at(row.wall - 1, *row.place)) is None:
            photo = model.manifest["walls"][row.wall - 1]["files"]["photo"]
            raise InputError(
                f"Point {row.name} is at pixel {row.place[0]:g}, {row.place[1]:g} of {photo}, where nothing "
                "was seen. Pick another, and count pixels from the top left."
            )
        return point_m
    frames = {"obj": np.eye(4), "blender": invert(Z_UP_FROM_FACADE), "map": model.facade_from_map}
    places_m = {name: transform_points(frame, np.array(row.place)) for name, frame in frames.items()}
    if not model.holds(places_m[row.frame]):
        others = [
            f" It would be on it as {name}_x, _y and _z." for name in frames if model.holds(places_m[name])
        ]
        raise InputError(
            f"Point {row.name} is not on the model.{''.join(others[:1])} Check that it is in metres, "
            "and that the header names its frame."
        )
    return places_m[row.frame]
