"""Wall-finding, the front view and the surfel PLY."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cairn_core.geometry import make_pose
from cairn_core.ply import write_surfels
from cairn_core.records import SURFEL
from cairn_core.surfels import join, moved
from cairn_core.walls import main_wall
from cairn_export.pictures import front_view
from cairn_render.raster import BACKGROUND

RED, GREEN, BLUE, GREY = (200, 0, 0), (0, 200, 0), (0, 0, 200), (120, 120, 120)
CAMERAS = np.array(
    [make_pose(Rotation.from_euler("x", -90, degrees=True).as_matrix(), [x, -8, 3]) for x in (4, 8)]
)


def sheet(corner, across, up, rgb, spacing_m=0.05):
    """A rectangle of surfels that faces along across x up, with chinks between them."""
    a, b = np.meshgrid(*(np.arange(0, 1, spacing_m / np.linalg.norm(side)) for side in (across, up)))
    surfels, normal = np.zeros(a.size, SURFEL), np.cross(across, up)
    surfels["position_m"] = corner + np.outer(a, across) + np.outer(b, up)
    surfels["normal"], surfels["rgb"] = normal / np.linalg.norm(normal), rgb
    surfels["radius_m"], surfels["sigma_m"], surfels["views"] = 0.55 * spacing_m, 0.01, 2
    return surfels


def street():
    """A 12 x 6 m wall, its top left quarter green; more ground than wall; and a house far behind."""
    wall = sheet((0, 0, 0), (12, 0, 0), (0, 0, 6), RED)
    wall["rgb"][(wall["position_m"][:, 0] < 6) & (wall["position_m"][:, 2] > 3)] = GREEN
    ground = sheet((-10, -10, 0), (30, 0, 0), (0, 10, 0), GREY)
    return join([wall, ground, sheet((-30, 25, 0), (20, 0, 0), (0, 0, 15), BLUE, 0.3)])


def turned(axis, degrees):
    return make_pose(Rotation.from_euler(axis, degrees, degrees=True).as_matrix(), [3, -20, 1])


def test_the_main_wall_is_found_among_ground_and_clutter():
    site = turned("z", 130)
    wall = main_wall(moved(site, street()), site @ CAMERAS)
    np.testing.assert_allclose(wall.map_from_wall[:3, :3], (site @ CAMERAS[0])[:3, :3], atol=1e-3)
    assert abs((np.linalg.inv(site) @ wall.map_from_wall)[1, 3]) < 0.01
    assert wall.share > 0.8
    assert main_wall(sheet((0, 0, 0), (5, 0, 0), (0, 5, 0), GREY), CAMERAS) is None


@pytest.mark.parametrize(
    "site", [turned("z", 0), turned("z", 200), turned("x", 90)], ids=["north", "south", "y-down"]
)
def test_the_front_view_is_upright_unmirrored_framed_and_whole(site):
    picture = front_view(moved(site, street()), site @ CAMERAS)
    height, width, _ = picture.shape
    assert width / height == pytest.approx(1.9, abs=0.1)
    inside = picture[height // 10 : -height // 10, width // 10 : -width // 10]
    assert [tuple(inside[row, column]) for row in (0, -1) for column in (0, -1)] == [GREEN, RED, RED, RED]
    assert inside[..., :2].sum(2).min() > 190
    assert picture[..., 2].max() <= GREY[2]


def test_a_scene_with_no_main_wall_is_shown_in_perspective():
    room = [
        sheet((2, -6, 0), (0, 5, 0), (0, 0, 6), RED),
        sheet((2, -1, 0), (5, 0, 0), (0, 0, 6), GREEN),
        sheet((7, -1, 0), (0, -5, 0), (0, 0, 6), BLUE),
    ]
    picture = front_view(join(room), CAMERAS[:1], size=(400, 300))
    assert picture.shape == (300, 400, 3)
    assert [tuple(picture[150, column]) for column in (70, 200, 330)] == [RED, GREEN, BLUE]


@pytest.mark.parametrize("count", [0, 1])
def test_next_to_nothing_still_gives_a_picture(count):
    assert tuple(front_view(street()[:count], CAMERAS, size=(64, 48))[0, 0]) in (BACKGROUND, RED)


def test_open3d_reads_every_property_of_the_ply(tmp_path):
    import open3d

    surfels = street()[::500].copy()
    surfels["inferred"][::2] = 1
    write_surfels(tmp_path / "surfels.ply", surfels)
    read = open3d.t.io.read_point_cloud(str(tmp_path / "surfels.ply")).point
    names = {"positions": "position_m", "normals": "normal", "colors": "rgb", "radius": "radius_m"}
    for name, field in (names | {"sigma": "sigma_m", "inferred": "inferred"}).items():
        np.testing.assert_array_equal(read[name].numpy().squeeze(), surfels[field])
    assert [path.name for path in tmp_path.iterdir()] == ["surfels.ply"]
