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
_LEGS_M = 0.25
_FACING_RAD = np.pi / 2


class Course(NamedTuple):
    times_s: np.ndarray  # (N,)
    places: np.ndarray  # (N, 4) x, y, z and yaw, joined by straight lines
    flights_s: list[tuple[float, float]]  # from each take-off to its landing
    delays_s: list[tuple[float, float]]  # when each stop begins, and how long it takes in all
    duration_s: float


def plot_course(plan: FlightPlan) -> Course:
    places = _corners(plan)
    legs_s = np.linalg.norm(np.diff(places[:, :3], axis=0), axis=1) / plan.speed_m_s
    times_s = plan.rest_s + LEAD_S + np.cumsum([0.0, *legs_s])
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
        delays_s.append((stop.at_s, after_s[-1]))
        free_s = stop.at_s + after_s[-1]
    if not plan.rows:
        return Course(times_s, places, [], [], plan.rest_s)
    flights_s = list(zip(switches_s[::2], [*switches_s[1::2], np.inf], strict=True))
    return Course(times_s, places, flights_s, delays_s, float(times_s[-1] + EASE_S))


def _corners(plan: FlightPlan) -> np.ndarray:
    ends_m = [_MARGIN_M, plan.wall_width_m - _MARGIN_M]
    corners = [(ends_m[0], -plan.distance_m, _LEGS_M, _FACING_RAD)]
    for row in range(plan.rows):
        height_m = plan.wall_height_m * (row + 0.5) / plan.rows
        corners += [(x_m, -plan.distance_m, height_m, _FACING_RAD) for x_m in ends_m]
        ends_m.reverse()
    if plan.rows and plan.route.corner:
        turns = np.linspace(0.0, np.pi / 2, 25)
        arc_m = plan.distance_m * np.column_stack([np.sin(turns), -np.cos(turns)]) + [plan.wall_width_m, 0.0]
        side = [(x, y, height_m, _FACING_RAD + turn) for (x, y), turn in zip(arc_m, turns, strict=True)]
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
