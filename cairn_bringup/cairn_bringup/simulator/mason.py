"""Builds a facade's parts out of boxes, in whole centimetres."""

import itertools

import numpy as np

from cairn_bringup.simulator.materials import Material
from cairn_bringup.simulator.surface import Block

ROOF = 110  # cornice and parapet
_PLINTH = 45
_BASE = 8  # how far the ground floor's stone stands out of the brick
_HORIZON = 12_000

Span = tuple[int, int]


class Mason:
    def __init__(self, rng: np.random.Generator, depth: int):
        self.blocks: list[Block] = []
        self._rng, self._depth = rng, depth
        self._half = int(rng.integers(54, 63))  # of a window's width
        self._recess = int(rng.integers(18, 29))
        self._pilaster = int(rng.integers(14, 23))
        self._porch = int(rng.integers(105, 135))

    def put(self, material: Material, x: Span, z: Span, out: Span) -> None:
        """`out` counts from the wall towards the street."""
        self.blocks.append(Block((x[0], -out[1], z[0], x[1], -out[0], z[1]), material))

    def grounds(self, width: int, distance: int) -> None:
        self.put(Material.GRASS, (-_HORIZON, width + _HORIZON), (-10, 0), (-_HORIZON, _HORIZON))
        self.put(Material.PAVING, (-400, width + 400), (-10, 0), (-self._depth, distance + 200))

    def shell(self, width: int, floors: list[int]) -> None:
        self.put(Material.BRICK, (0, width), (0, floors[-1]), (-self._depth, 0))
        self.put(Material.ASHLAR, (0, width), (0, floors[1]), (0, _BASE))
        self.put(Material.GRANITE, (-6, width + 6), (0, _PLINTH), (0, _BASE + 10))
        self.put(Material.STONE, (-6, width + 6), (floors[1] - 18, floors[1] - 4), (0, 20))
        self.put(Material.STONE, (-12, width + 12), (floors[1] - 4, floors[1] + 8), (0, 32))
        for floor in floors[2:-1]:
            self.put(Material.STONE, (0, width), (floor - 6, floor + 8), (0, 8))

    def bays(self, piers: list[int], floors: list[int], entrance: int | None, identical: bool) -> None:
        """`entrance` is the bay with the door."""
        for x in piers if len(floors) > 2 else []:
            self.pilaster(x, floors[1] + 8, floors[-1] - 22)
        first_draws = self._rng.bit_generator.state
        for bay, sides in enumerate(itertools.pairwise(piers)):
            if identical:
                self._rng.bit_generator.state = first_draws
            x = sum(sides) // 2
            for storey, (floor, ceiling) in enumerate(itertools.pairwise(floors)):
                if bay == entrance and storey == 0:
                    self.door(x, min(ceiling - 55, 290))
                    self.portico(x, ceiling + 8)
                elif storey == 0:
                    self.window(x, (105, ceiling - 65), _BASE)
                else:
                    opening = (floor + (20 if bay == entrance and storey == 1 else 75), ceiling - 78)
                    self.window(x, opening, 0)
                    self.dress(x, opening, grand=storey == 1)

    def pilaster(self, x: int, foot: int, top: int) -> None:
        self.put(Material.ASHLAR, around(x, 22), (foot, top), (0, self._pilaster))
        for z, flare in (((foot, foot + 22), 6), ((top - 26, top - 10), 4), ((top - 10, top), 8)):
            self.put(Material.STONE, around(x, 22 + flare), z, (0, self._pilaster + flare))

    def window(self, x: int, z: Span, wall: int) -> None:
        half, pane, (sill, head) = self._half, -self._recess, z
        self.put(Material.STONE, around(x, half + 13), (sill, head + 13), (pane, wall + 4))
        self.put(Material.STONE, around(x, half + 20), (sill - 11, sill), (pane, wall + 16))
        self.put(Material.STONE, around(x, 10), (head, head + 22), (wall, wall + 8))
        self.put(Material.AIR, around(x, half), z, (pane, wall + 4))
        self.put(Material.GLASS, around(x, half), z, (pane - 2, pane))
        if self._rng.random() < 0.6:
            hem = head - int(self._rng.uniform(0.15, 0.55) * (head - sill))
            self.put(Material.BLIND, around(x, half), (hem, head), (pane - 2, pane))
        for upright in (x - half + 3, x, x + half - 3):
            self.put(Material.FRAME, around(upright, 3), z, (pane, pane + 3))
        for rail in np.linspace(sill + 2, head - 2, 4).astype(int).tolist():
            self.put(Material.FRAME, around(x, half), around(rail, 2), (pane, pane + 3))

    def dress(self, x: int, z: Span, grand: bool) -> None:
        """A hood or shutters, and perhaps flowers."""
        half, (sill, head) = self._half, z
        if grand:
            self.put(Material.STONE, around(x, half + 16), (head + 22, head + 30), (0, 12))
            self.put(Material.STONE, around(x, half + 26), (head + 30, head + 40), (0, 24))
        for side in (-1, 1):
            self.put(Material.STONE, around(x + side * half, 6), (sill - 27, sill - 11), (0, 10))
            self.put(Material.LOUVRE, around(x + side * (half + 33), 19), z, (0, 5))
        if self._rng.random() < 0.5:
            self.put(Material.PAINT, around(x, half - 6), (sill, sill + 14), (-6, 14))
            for left in range(x - half + 8, x + half - 22, 16):
                top, reach = self._rng.integers((22, 11), (36, 19)).tolist()
                self.put(Material.FLOWERS, (left, left + 16), (sill + 14, sill + top), (-6, reach))

    def door(self, x: int, head: int) -> None:
        leaf = -self._recess - 10
        self.put(Material.STONE, around(x, 96), (0, head + 16), (leaf, _BASE + 6))
        self.put(Material.AIR, around(x, 78), (_PLINTH, head), (leaf, _BASE + 6))
        self.put(Material.PAINT, around(x, 78), (_PLINTH, head), (leaf - 4, leaf))
        for side in (-1, 1):
            self.put(Material.LOUVRE, around(x + side * 38, 26), (_PLINTH + 16, 120), (leaf, leaf + 2))
            self.put(Material.GLASS, around(x + side * 38, 26), (134, head - 14), (leaf - 2, leaf))

    def portico(self, x: int, deck: int) -> None:
        """Steps, and two pillars that carry a balcony."""
        porch = self._porch
        for top, spread in ((_PLINTH, 15), (30, 43), (15, 71)):
            self.put(Material.GRANITE, around(x, 147 + spread), (0, top - 5), (0, porch + spread - 3))
            self.put(Material.STONE, around(x, 150 + spread), (top - 5, top), (0, porch + spread))
        self.put(Material.STONE, around(x, 152), (deck - 42, deck - 12), (0, porch))
        self.put(Material.STONE, around(x, 164), (deck - 12, deck), (0, porch + 12))
        for baluster in range(x - 108, x + 109, 27):
            self.put(Material.STONE, around(baluster, 6), (deck, deck + 72), (porch - 24, porch - 12))
        self.put(Material.STONE, around(x, 134), (deck + 72, deck + 84), (porch - 28, porch - 8))
        for side in (x - 132, x + 132):
            for z, half in (((45, deck - 42), 16), ((45, 66), 21), ((deck - 56, deck - 42), 20)):
                self.put(Material.STONE, around(side, half), z, around(porch - 20, half))
            self.put(Material.STONE, around(side, 14), (deck, deck + 94), around(porch - 18, 14))
            self.put(Material.STONE, around(side, 8), (deck + 72, deck + 84), (0, porch - 32))

    def roofline(self, width: int, piers: list[int], eaves: int) -> None:
        top, frieze = eaves + ROOF, self._pilaster + 2
        self.put(Material.STONE, (0, width), (eaves - 22, eaves + 20), (0, frieze))
        for x in range(12, width - 20, 42):
            self.put(Material.STONE, (x, x + 18), (eaves + 4, eaves + 20), (frieze, frieze + 14))
        self.put(Material.STONE, (-22, width + 22), (eaves + 20, eaves + 36), (-self._depth, frieze + 24))
        self.put(Material.BRICK, (0, width), (eaves + 36, top - 22), (-30, 0))
        self.put(Material.STONE, (0, width), (top - 22, top - 12), (-34, 6))
        for x in piers:
            self.put(Material.STONE, around(x, 26), (eaves + 36, top - 8), (-34, 12))
            self.put(Material.STONE, around(x, 32), (top - 8, top), (-40, 18))

    def blank(self, x: Span, width: int, height: int) -> None:
        """Strips that stretch, with whatever overhangs the wall's end there, and plasters it."""
        overhang = (x[0] or -30, x[1] if x[1] < width else width + 30)
        self.put(Material.AIR, overhang, (0, height), (-50, 60))
        self.put(Material.SMOOTH, x, (0, height - 12), (-50, 0))

    def ironwork(self, piers: list[int], floors: list[int]) -> None:
        """A drainpipe before each pier, and in the outer bays a row of columns that carries a railing."""
        for index, x in enumerate(piers):
            half = (4, 6)[index % 2]
            self.put(Material.IRON, around(x, half), (0, floors[-1]), around(52, half))
        deck = floors[1]
        for left, right in (piers[:2], piers[-2:]):
            for x, thick in zip(
                np.linspace(left + 40, right - 65, 3).astype(int).tolist(), (25, 10, 16), strict=True
            ):
                self.put(Material.IRON, (x, x + thick), (0, deck), (100, 100 + thick))
            for z in ((deck, deck + 14), (deck + 105, deck + 110)):
                self.put(Material.IRON, (left + 40, right - 40), z, (100, 100 + z[1] - z[0]))
            for x in np.linspace(left + 40, right - 45, 7).astype(int).tolist():
                self.put(Material.IRON, (x, x + 5), (deck + 14, deck + 105), (100, 105))


def around(middle: int, half: int) -> Span:
    return middle - half, middle + half
