"""Where a flight is meant to go, and when: rest, take-off, rows joined by climbs, and the plan's stops."""

from typing import NamedTuple

import numpy as np

from cairn_bringup.simulator.facade import depth_cm
from cairn_bringup.simulator.faults import Stop
from cairn_bringup.simulator.plan import FlightPlan
from cairn_core.errors import InputError

EASE_S = 0.4  # sigma of the blur that rounds the route's corners
LEAD_S = 1.2  # from the first movement to the route's first corner: the reach of that blur and the spline
_MARGIN_M = 2.5  # between a row's end and the wall's
_COLUMN_MARGIN_M = 1.5
_APPROACH = 3.0  # where a head-on flight begins, in multiples of the distance at which it ends
_PASS_SPREAD = 0.05  # of the distance: how far a later pass may lie from the first, in and out or up and down
_LEGS_M = 0.25
_FACING_RAD = np.pi / 2


class Course(NamedTuple):
    times_s: np.ndarray  # (N,)
    places: np.ndarray  # (N, 4) x, y, z and yaw, joined by straight lines
    flights_s: list[tuple[float, float]]  # from each take-off to its landing
    delays_s: list[tuple[float, float]]  # when each stop begins, and how long it takes in all
    passes_s: list[tuple[float, float]]  # when each pass begins and ends
    duration_s: float


def plot_course(plan: FlightPlan) -> Course:
    passes = _passes(plan)
    places = _corners(plan, passes)
    legs_s = np.linalg.norm(np.diff(places[:, :3], axis=0), axis=1) / plan.speed_m_s
    times_s = plan.rest_s + LEAD_S + np.cumsum([0.0, *legs_s])
    lasts = np.cumsum([len(corners) for corners in passes], dtype=int)
    passes_s = times_s[np.column_stack([np.append(0, lasts)[:-1] + 1, lasts])]
    switches_s, delays_s, free_s = [plan.rest_s], [], times_s[0]
    for stop in sorted(plan.route.stops, key=lambda stop: stop.at_s):
        if not free_s <= stop.at_s < times_s[-1]:
            raise InputError(
                f"The drone is not under way at {stop.at_s} s, so it cannot stop then. "
                f"Give a time from {free_s:.1f} to {times_s[-1]:.1f} s, or lengthen the flight."
            )
        here = np.array([np.interp(stop.at_s, times_s, axis) for axis in places.T])
        after_s, detour = _detour(stop, here, plan.speed_m_s)
        later = times_s > stop.at_s
        times_s = np.concatenate([times_s[~later], stop.at_s + after_s, times_s[later] + after_s[-1]])
        places = np.concatenate([places[~later], detour, places[later] + detour[-1] - here])
        if stop.landed:
            switches_s += [stop.at_s + after_s[1] + LEAD_S, stop.at_s + after_s[2] - LEAD_S]
        passes_s[passes_s > stop.at_s] += after_s[-1]
        delays_s.append((stop.at_s, after_s[-1]))
        free_s = stop.at_s + after_s[-1]
    if not plan.rows:
        return Course(times_s, places, [], [], [], plan.rest_s)
    flights_s = list(zip(switches_s[::2], [*switches_s[1::2], np.inf], strict=True))
    return Course(
        times_s, places, flights_s, delays_s, list(map(tuple, passes_s.tolist())), float(times_s[-1] + EASE_S)
    )


def _pattern(plan: FlightPlan) -> np.ndarray:
    """(N, 4) places of the first pass."""
    width_m, height_m, y_m = plan.wall_width_m, plan.wall_height_m, -plan.distance_m
    if plan.route.pattern == "head_on":
        return np.array([(width_m / 2, share * y_m, height_m / 2, _FACING_RAD) for share in (_APPROACH, 1.0)])
    places: list[tuple] = []
    for turn, line in enumerate(plan.route.only or range(plan.rows)):
        share = (line + 0.5) / plan.rows
        if plan.route.pattern == "round":
            places.append((_MARGIN_M, y_m, height_m * share, _FACING_RAD + 2 * np.pi * turn))
            places += [
                place for corner in range(4) for place in _arc(plan, 4 * turn + corner, height_m * share)
            ]
            continue
        if plan.route.pattern == "rows":
            ends = [(x_m, height_m * share) for x_m in (_MARGIN_M, width_m - _MARGIN_M)]
        else:
            ends = [(width_m * share, z_m) for z_m in (_COLUMN_MARGIN_M, height_m - _COLUMN_MARGIN_M)]
        places += [(x_m, y_m, z_m, _FACING_RAD) for x_m, z_m in ends[:: (-1) ** turn]]
    return np.array(places)


def _arc(plan: FlightPlan, corner: int, height_m: float) -> list[tuple]:
    """Round one of the building's corners, facing it. They count anticlockwise from the front's right."""
    width_m, depth_m, radius_m = plan.wall_width_m, depth_cm(plan) / 100, plan.distance_m
    x_m, y_m = ((width_m, 0.0), (width_m, depth_m), (0.0, depth_m), (0.0, 0.0))[corner % 4]
    return [
        (x_m + radius_m * np.sin(turn), y_m - radius_m * np.cos(turn), height_m, _FACING_RAD + turn)
        for turn in np.linspace(corner, corner + 1, 25) * np.pi / 2
    ]


def _passes(plan: FlightPlan) -> list[np.ndarray]:
    passes = [_pattern(plan)] if plan.rows else []
    for index in range(1, plan.route.passes if plan.rows else 0):
        shift_m = plan.random("pass", index).uniform(-1, 1, 3) * [0, 1, 1] * _PASS_SPREAD * plan.distance_m
        places = passes[0][:: (-1) ** index] + np.append(shift_m, 0)
        places[:, 2] = np.maximum(places[:, 2], 2 * _LEGS_M)
        passes.append(places)
    return passes


def _corners(plan: FlightPlan, passes: list[np.ndarray]) -> np.ndarray:
    x_m, y_m = passes[0][0, :2] if passes else (_MARGIN_M, -plan.distance_m)
    corners = [(x_m, y_m, _LEGS_M, _FACING_RAD), *(tuple(place) for flown in passes for place in flown)]
    if plan.rows and plan.route.corner:
        side = _arc(plan, 0, corners[-1][2])
        corners += [*side, (side[-1][0], depth_cm(plan) / 100 - _MARGIN_M, *side[-1][2:])]
        corners += side[::-1] if plan.route.returns else []
    if plan.rows and plan.route.returns:
        corners.append(corners[1])
    return np.array(corners)


def _detour(stop: Stop, here: np.ndarray, speed_m_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Four times since the stop began, and the places at them."""
    places = np.tile(here, (4, 1))
    if stop.landed:
        places[1:3, 2], way_s = _LEGS_M, (here[2] - _LEGS_M) / speed_m_s
        return np.cumsum([0.0, way_s, stop.lasts_s + 2 * LEAD_S, way_s]), places
    back_deg = 360 * round(stop.turn_deg / 360)
    places[1:, 3] += np.radians([stop.turn_deg, stop.turn_deg, back_deg])
    away = abs(stop.turn_deg) / (abs(stop.turn_deg) + abs(stop.turn_deg - back_deg)) if stop.turn_deg else 0.5
    return stop.lasts_s * np.array([0.0, away, away, 1.0]), places
