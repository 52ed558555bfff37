"""The building, as boxes in whole centimetres. Its wall lies in y = 0, faces -y and starts at x = 0."""

import itertools

import numpy as np

from cairn_bringup.simulator.mason import ROOF, Mason, around
from cairn_bringup.simulator.materials import Material
from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.surface import Block

_BAY = 290  # at least
_STOREY = 330
_DEPTH = 600
_SIDE_WALL = 900  # the depth of a building whose side is flown
IDENTICAL_BAY = 294  # a whole number of dentils


def design_facade(plan: FlightPlan) -> list[Block]:
    """In the order of building: a block replaces whatever was in its place."""
    width, height = round(plan.wall_width_m * 100), round(plan.wall_height_m * 100)
    storeys, bays = max(1, round((height - ROOF) / _STOREY)), 2 * ((width - _BAY) // (2 * _BAY)) + 1
    floors = np.linspace(0, height - ROOF, storeys + 1).astype(int).tolist()
    piers = _piers(plan, width, bays)
    doorless = plan.identical_bays or plan.scenery.blank_third or plan.close

    mason = Mason(plan.random("facade"), depth_cm(plan))
    mason.grounds(width, round(plan.distance_m * 100))
    mason.shell(width, floors)
    mason.bays(piers, floors, None if doorless else bays // 2, plan.identical_bays)
    mason.roofline(width, piers, floors[-1])
    if plan.scenery.blank_third:
        third = (plan.seed + 1) % 3
        left, right = (piers[(len(piers) - 1) * k // 3] for k in (third, third + 1))
        mason.blank((left + 32 if third else 0, right - 32 if third < 2 else width), width, height)
    if plan.scenery.ironwork:
        mason.ironwork(piers, floors)
    sides = 3 if plan.route.pattern == "round" else int(plan.route.corner)
    return mason.blocks + [block for side in range(sides) for block in _side(plan, side, width, floors)]


def _piers(plan: FlightPlan, width: int, bays: int) -> list[int]:
    """Where the front's bays meet."""
    if plan.identical_bays:
        return list(range(30 + (width - 60) % IDENTICAL_BAY // 2, width - 29, IDENTICAL_BAY))
    if plan.scenery.blank_third:
        bays = 3 * max(1, (width - 60) // (3 * _BAY))
    return list(np.linspace(30, width - 30, bays + 1).astype(int).tolist())


def _side(plan: FlightPlan, side: int, width: int, floors: list[int]) -> list[Block]:
    """Built as a front, and then turned into place. Sides count anticlockwise, seen from above."""
    length, other = (width, depth_cm(plan)) if side % 2 else (depth_cm(plan), width)
    mason = Mason(plan.random("side", side), 0)
    piers = list(range(30, length, (length - 60) // max(3, length // _BAY)))
    mason.bays(piers, floors, None, plan.identical_bays)
    blocks = mason.blocks
    for _ in range(side + 1):
        blocks = [
            Block((other - y1, x0, z0, other - y0, x1, z1), kind) for (x0, y0, z0, x1, y1, z1), kind in blocks
        ]
        length, other = other, length
    return blocks


def window_corners_m(plan: FlightPlan) -> np.ndarray:
    """(N, 4, 3): of each opening in the front wall, at the face of its surround."""
    boxes = [box for box, kind in design_facade(plan) if kind is Material.AIR and -20 < box[1] < 0]
    return np.array([[(x, y, z) for x in (x0, x1) for z in (z0, z1)] for x0, y, z0, x1, _, z1 in boxes]) / 100


def design_obstacle(plan: FlightPlan) -> list[Block]:
    """A scaffold tower in a printed sheet, before the wall's left half."""
    mason, gap = Mason(plan.random("obstacle"), 0), round(plan.scenery.obstacle_gap_m * 100)
    x, top = round(plan.wall_width_m * 27), round(plan.wall_height_m * 70)
    mason.put(Material.PRINT, around(x, 100), (80, top), (gap, gap + 60))
    for side, out in itertools.product((x - 95, x + 95), (gap + 5, gap + 55)):
        mason.put(Material.IRON, around(side, 4), (0, 80), around(out, 4))
    return mason.blocks


def depth_cm(plan: FlightPlan) -> int:
    if plan.route.pattern == "round":
        return max(_SIDE_WALL, round(plan.wall_width_m * 50))
    return _SIDE_WALL if plan.route.corner else _DEPTH
