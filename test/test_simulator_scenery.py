"""The hard scenes are hard in the way that they claim, and their truth says where."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from cairn_bringup.simulator.faults import Imaging, Route, Scenery, Stop
from cairn_bringup.simulator.film import Film
from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.materials import Material
from cairn_bringup.simulator.motion import Motion
from cairn_bringup.simulator.plan import SHORT
from cairn_bringup.simulator.scenes import SCENES
from cairn_bringup.simulator.simulation import Simulation
from cairn_bringup.simulator.truth import SeenMasonry
from cairn_core.errors import InputError
from cairn_core.geometry import make_pose, transform_points

SMALL = replace(
    SHORT, wall_width_m=9.5, wall_height_m=4.5, distance_m=4.0, image_size=(160, 120), raw_images=True
)


def staged(**scenery):
    return Simulation(replace(SMALL, scenery=Scenery(**scenery)))


def facing(x_m, distance_m, z_m):
    return make_pose(np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]), np.array([x_m, -distance_m, z_m]))


def points_of(simulation, view, pose):
    """(H * W, 3); the sky's are at the camera."""
    rays = np.insert(simulation.rays, 2, 1, axis=2)
    return transform_points(pose, (rays * view.depth_m[..., None]).reshape(-1, 3))


def seen_from(simulation, view, pose):
    seen = SeenMasonry(simulation)
    for _ in range(2):
        seen.add(view, pose)
    return seen.points_m()


def inside(mask):
    return cv2.erode(np.uint8(mask).reshape(120, 160), np.ones((3, 3))) > 0


def contrast(view, mask):
    return np.median(np.abs(cv2.Laplacian(view.rgb[..., 1], cv2.CV_32F))[inside(mask)])


@pytest.fixture(scope="module")
def plain():
    return Simulation(SMALL)


def test_the_blank_third_has_no_texture_meets_a_white_sky_and_is_in_the_truth():
    simulation, pose = staged(blank_third=True, light="overcast"), facing(4.75, 7, 3)
    view = simulation.render(pose)
    blank = simulation.on_blank(points_of(simulation, view, pose)).reshape(view.sky.shape)
    assert contrast(view, blank) <= 1 < 8 < contrast(view, ~blank & ~view.sky)
    assert (blank[1:] & view.sky[:-1]).sum() > 30
    assert view.rgb[inside(view.sky)].min() > 225
    seen_m = seen_from(simulation, view, pose)
    assert 0.25 < simulation.on_blank(seen_m).mean() < 0.4


def test_the_seed_moves_the_blank_third():
    plans = (replace(SMALL, seed=seed, scenery=Scenery(blank_third=True)) for seed in range(3))
    middles_m = [Simulation(plan).surface.made_of(Material.SMOOTH).bounds_m[..., 0].mean() for plan in plans]
    assert (np.array(middles_m) // (SMALL.wall_width_m / 3)).tolist() == [1, 2, 0]


def test_the_obstacle_goes_at_its_time_even_before_a_still_camera_and_is_no_part_of_the_truth(plain):
    simulation = staged(obstacle_until_s=0.5)
    film = Film(simulation)
    (before, pose), (after, _) = film.view(7), film.view(8)
    on_it = simulation.on_obstacle(points_of(simulation, before, pose))
    assert on_it.mean() > 0.1
    assert ((after.depth_m > before.depth_m) | after.sky).ravel()[on_it].all()
    assert np.array_equal(after.rgb, plain.render(pose).rgb)
    assert simulation.surface.distance_m(seen_from(simulation, before, pose)).max() < 0.002


def test_ironwork_stands_off_the_wall_in_the_truth():
    simulation, pose = staged(ironwork=True), facing(2, 4, 2.5)
    seen_m = seen_from(simulation, simulation.render(pose), pose)
    iron_m = seen_m[simulation.on_ironwork(seen_m)]
    assert len(iron_m) > 300
    assert iron_m[:, 1].max() < -0.45


def test_harsh_shadows_are_nearly_black_and_plaster_is_faint(plain):
    pose = facing(4.75, 4, 2)
    sunny, harsh = plain.render(pose), staged(light="harsh", plaster=True).render(pose)
    stone, wall = (plain.surface.materials[sunny.faces] == kind for kind in (Material.STONE, Material.ASHLAR))
    assert np.percentile(harsh.rgb[stone], 5) < 35 < 50 < np.percentile(sunny.rgb[stone], 5)
    assert 0 < contrast(harsh, wall) < contrast(sunny, wall) / 2


def test_a_reflection_moves_as_if_it_lay_across_the_street_behind_the_pane():
    simulation, step_m, distance_m = staged(reflectance=0.2), 0.3, 1.0
    views = [simulation.render(facing(1.6 + shift_m, distance_m, 1.6)) for shift_m in (0, step_m)]

    def misfit(shift_px):
        both = inside(views[0].glazing > 0.99) & np.roll(inside(views[1].glazing > 0.99), shift_px, axis=1)
        return np.abs(views[0].rgb.astype(float) - np.roll(views[1].rgb, shift_px, axis=1))[both].mean()

    # The other building stands 4 m behind the plan's rows.
    expected_px = simulation.rig.camera.pinhole.fx * step_m / (distance_m + SMALL.distance_m + 4)
    assert min(range(15), key=misfit) == round(expected_px)
    assert views[0].depth_m[views[0].glazing > 0.99].max() < distance_m + 0.3


def test_the_mask_covers_the_still_legs_and_turning_blades_and_little_else(plain, tmp_path):
    plan = replace(SMALL, imaging=Imaging(airframe=True), start_s=7.5)
    write_flight(tmp_path, plan, plain.render)
    free = cv2.imread(str(tmp_path / "truth_mask.png"), cv2.IMREAD_GRAYSCALE) == 255
    films = Film(Simulation(plan), plain.render), Film(plain)
    pictures = np.array([[np.frombuffer(film[k], np.uint8) for k in range(60, 90)] for film in films], int)
    changed = np.abs(pictures[0] - pictures[1]).reshape(30, 120, 160, 3).max(axis=3) > 12
    assert not changed[:, free].any()
    assert changed.any(axis=0)[~free].mean() > 0.7
    assert changed[:, 12, 35].mean() < 0.5 < changed[:, 98, 18].mean()  # a blade's tip, and a leg


def test_passes_retrace_each_other_a_little_apart_and_wait_for_a_stop():
    plan = replace(SMALL, route=Route(passes=3))
    motion = Motion(plan)
    places_m = motion.pose(np.linspace(*np.transpose(motion.passes_s), 21))[..., :3, 3]
    apart_m = np.linalg.norm(places_m[:, 1:] - np.stack([places_m[::-1, 0], places_m[:, 0]], 1), axis=2)
    assert 0.1 < apart_m.mean() < apart_m.max() < 0.8
    stopped = Motion(replace(plan, route=Route(passes=3, stops=(Stop(motion.passes_s[1][0] + 1, 2),))))
    assert np.subtract(stopped.passes_s, motion.passes_s).ravel() == pytest.approx([0, 0, 0, 2, 2, 2])


@pytest.mark.parametrize(("name", "axis"), [("plain", 0), ("head_on", 1), ("columns", 2)])
def test_each_pattern_moves_mostly_along_its_own_axis(name, axis):
    motion = Motion(SCENES[name])
    speeds_m_s = np.abs(motion.velocity_m_s(np.linspace(*motion.passes_s[0], 100))).mean(axis=0)
    assert speeds_m_s[axis] > 0.5 * speeds_m_s.sum()


def test_a_flight_at_two_metres_stays_well_clear_of_the_building():
    simulation = Simulation(SCENES["near"])
    places_m = simulation.world_from_camera(np.linspace(*simulation.motion.passes_s[0], 100))[:, :3, 3]
    above_m = np.maximum(places_m, [-np.inf, -np.inf, 2.0])  # of the ground
    assert simulation.surface.distance_m(above_m).min() > 1


@pytest.mark.parametrize("group", [lambda: Route(pattern="spiral"), lambda: Scenery(light="dusk")])
def test_an_unknown_choice_is_refused(group):
    with pytest.raises(InputError, match="cannot be"):
        group()
