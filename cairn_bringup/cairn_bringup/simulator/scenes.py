"""Flights that are hard on depth and fusion, by name. Another seed gives another building."""

from dataclasses import replace

from cairn_bringup.simulator.faults import DepthCamera, Imaging, Route, Scenery
from cairn_bringup.simulator.motion import Motion
from cairn_bringup.simulator.plan import FlightPlan

_PLAIN = FlightPlan(wall_width_m=13.0, wall_height_m=8.0, distance_m=7.0, rest_s=1.5, image_rate_hz=10.0)
_BLANK = replace(_PLAIN, wall_width_m=18.0, distance_m=8.0, speed_m_s=1.6, scenery=Scenery(blank_third=True))
_ROW = replace(_PLAIN, wall_height_m=7.0, rows=1)
_HEAD_ON = replace(_PLAIN, distance_m=5.0, speed_m_s=0.6, route=Route(pattern="head_on"))
_TWICE = replace(_ROW, speed_m_s=1.0, route=Route(passes=2))
_NEAR = replace(_PLAIN, wall_width_m=10.0, wall_height_m=4.5, distance_m=2.0, rows=3, speed_m_s=0.9)
_KINECT = replace(_NEAR, distance_m=2.5, rows=2, image_rate_hz=15.0, depth_camera=DepthCamera(delay_s=0.01))
_FAR = replace(
    _PLAIN, wall_width_m=30.0, wall_height_m=18.0, distance_m=25.0, speed_m_s=3.2, image_size=(1280, 720)
)


# Too long for the benchmarks that go through all scenes.
_HALL = replace(_PLAIN, wall_width_m=45.0, wall_height_m=18.0, distance_m=10.0, rows=4, speed_m_s=1.5)
HALL = (replace(_HALL, route=Route(only=(0, 1))), replace(_HALL, battery=1, route=Route(only=(2, 3))))
ROUND = replace(
    _PLAIN,
    wall_width_m=40.0,
    wall_height_m=16.0,
    distance_m=8.0,
    rows=4,
    speed_m_s=1.16,
    route=Route(pattern="round"),
)


def _first_pass_s(plan: FlightPlan) -> tuple[float, float]:
    return Motion(plan).passes_s[0]


SCENES = {
    "plain": _PLAIN,
    "blank": _BLANK,
    "overcast": replace(_BLANK, seed=1, scenery=Scenery(blank_third=True, light="overcast")),
    "passes": replace(_ROW, speed_m_s=1.5, route=Route(passes=10)),
    "obstacle": replace(_TWICE, scenery=Scenery(obstacle_until_s=_first_pass_s(_TWICE)[1])),
    "head_on": replace(_HEAD_ON, start_s=_first_pass_s(_HEAD_ON)[0] + 1),  # the climb would give parallax
    "columns": replace(_PLAIN, rows=3, speed_m_s=1.3, route=Route(pattern="columns")),
    "airframe": replace(_PLAIN, imaging=Imaging(airframe=True)),
    "glass": replace(_PLAIN, scenery=Scenery(reflectance=0.2)),
    "thin": replace(_PLAIN, scenery=Scenery(ironwork=True)),
    "shadows": replace(_PLAIN, scenery=Scenery(light="harsh")),
    "plaster": replace(_PLAIN, scenery=Scenery(plaster=True)),
    "strip": replace(_PLAIN, wall_height_m=14.0, distance_m=5.0, rows=4, route=Route(only=(0, 3))),
    "near": _NEAR,
    "far": _FAR,
    "farthest": replace(_FAR, wall_width_m=40.0, wall_height_m=24.0, distance_m=40.0, speed_m_s=4.5),
    "kinect": _KINECT,
    "kinect_blank": replace(_KINECT, wall_width_m=14.0, scenery=Scenery(blank_third=True)),
}
