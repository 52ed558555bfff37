"""The simulator's building and its kernels, against plain numpy."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from cairn_bringup.simulator.lighting import gather_light
from cairn_bringup.simulator.materials import Material
from cairn_bringup.simulator.plan import SHORT
from cairn_bringup.simulator.shading import SKY
from cairn_bringup.simulator.simulation import Simulation
from cairn_bringup.simulator.surface import Block, build_surface
from cairn_bringup.simulator.textures import bake_textures
from cairn_core.geometry import transform_points


@pytest.fixture(scope="module")
def simulation():
    return Simulation(SHORT)


def first_hit(origins, directions, solids):
    """How far along each ray the nearest box begins; infinite if there is none."""
    crossings = (solids[None] - origins[:, None, None]) / directions[:, None, None]
    enter, leave = crossings.min(axis=2).max(axis=2), crossings.max(axis=2).min(axis=2)
    return np.where((enter < leave) & (enter > 0), enter, np.inf).min(axis=1)


def test_a_surface_is_only_the_outside_of_its_boxes_with_outward_faces():
    surface = build_surface(
        [
            Block((0, 0, 100, 300, 100, 400), Material.BRICK),
            Block((100, 0, 200, 200, 50, 300), Material.AIR),
            Block((0, -50, 100, 300, 20, 150), Material.STONE),
        ]
    )
    quads = surface.quads_m()
    areas = np.cross(quads[:, 1] - quads[:, 0], quads[:, 3] - quads[:, 0])
    assert (areas * surface.normals).sum() == pytest.approx(30 + 2 + 3.5)  # block, recess and ledge
    assert (areas * quads[:, 0]).sum() / 3 == pytest.approx(9 - 0.5 + 0.75)  # the volume, by Gauss


def test_distances_match_those_to_the_solids_from_outside(simulation):
    points = np.random.default_rng(0).uniform([-1, -2, 0], [13, 0.3, 8], (2000, 3))
    low, high = simulation.surface.solids_m.transpose(1, 0, 2)
    expected = np.linalg.norm(points[:, None] - points[:, None].clip(low, high), axis=2).min(axis=1)
    distances = simulation.surface.distance_m(points)
    assert distances[expected > 0] == pytest.approx(expected[expected > 0])
    assert distances[expected == 0].min() > 0


@pytest.mark.parametrize("time_s", [0.0, 5.0, 8.0])
def test_depth_matches_rays_cast_at_the_solids(simulation, time_s):
    pose = simulation.world_from_camera(time_s)
    pixels = np.random.default_rng(0).integers((640, 480), size=(2000, 2))
    rays = np.column_stack([simulation.rig.camera.unproject(pixels), np.ones(len(pixels))])
    expected = first_hit(pose[None, :3, 3], rays @ pose[:3, :3].T, simulation.surface.solids_m)
    depth_m = simulation.render(pose).depth_m[pixels[:, 1], pixels[:, 0]]
    # A ray within a rounding error of an edge may pass on either side.
    assert np.isclose(depth_m, np.nan_to_num(expected, posinf=0), rtol=1e-4).mean() > 0.998


def test_light_matches_rays_cast_at_the_solids(simulation):
    bounds, normal = np.array([[3.0, -0.4, 0.5], [9.0, -0.4, 4.5]]), np.array([0.0, -1.0, 0.0])
    directions = np.array([[0.48, -0.64, 0.6], [-0.6, -0.48, 0.64], [0.48, 0.64, 0.6]])
    x, z = np.meshgrid(3 + (np.arange(31) + 0.5) * 6 / 31, 0.5 + (np.arange(23) + 0.5) * 4 / 23)
    points = np.column_stack([x.ravel(), np.full(x.size, -0.4), z.ravel()])
    solids = simulation.surface.solids_m
    outside = ~((points[:, None] > solids[:, 0]) & (points[:, None] < solids[:, 1])).all(axis=2).any(axis=1)
    expected = sum(
        np.isinf(first_hit(points, ray[None], solids)) * max(ray @ normal, 0) for ray in directions
    )
    light = gather_light(bounds, normal, 0, 2, 31, 23, directions, solids)
    assert len(np.unique(expected)) >= 3
    assert light.ravel() == pytest.approx(expected * outside / 3)


def test_a_close_view_shows_the_finest_texture_where_its_rays_land(simulation):
    pose = simulation.world_from_camera(0.0)
    pose[:3, 3] = 3.0, -2.5, 1.8
    view, textures = simulation.render(pose), bake_textures(SHORT, simulation.surface)
    face = np.bincount(view.faces[view.faces != SKY]).argmax()
    inside = cv2.erode(np.uint8(view.faces == face), np.ones((3, 3))) > 0
    points = transform_points(pose, np.insert(simulation.rays[inside], 2, 1, 1) * view.depth_m[inside, None])
    first, width, height = textures.levels[face, 0]
    image = textures.texels[first : first + width * height].view(np.uint8).reshape(height, width, 4)
    x, _, z = (points - simulation.surface.bounds_m[face, 0]).T / textures.texel_m[face] - 0.5
    expected = [map_coordinates(image[..., c], [z, x], float, order=1, mode="nearest") for c in range(3)]
    assert np.abs(view.rgb[inside] - np.transpose(expected)).max() < 1.5


def test_a_small_picture_is_a_large_one_averaged_without_aliasing(simulation):
    pose = simulation.world_from_camera(7.0)
    large = simulation.render(pose).rgb.astype(np.float32)
    small = Simulation(replace(SHORT, image_size=(128, 96))).render(pose).rgb
    averaged, aliased = cv2.resize(large, (128, 96), interpolation=cv2.INTER_AREA), large[2::5, 2::5]
    assert np.abs(small - averaged).mean() < 0.5 * np.abs(aliased - averaged).mean()
