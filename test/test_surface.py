"""The mesh and the elevations, as other programs read them."""

from itertools import product
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial import Delaunay

import buildings as b
from cairn_core.errors import InputError
from cairn_core.geometry import invert, transform_points
from cairn_export.site import find_site
from cairn_export.surface.openings import arch, rectangle
from cairn_export.surface.records import INFERRED, MEASURED, UNSEEN
from cairn_export.surface.terrain import NODE_PX, Terrain, ceiling_m, in_shadow
from cairn_export.surface.triangulating import triangulate
from cairn_export.surface.writing import write_surface

MAGENTA = (255, 0, 255)


def export(source, out, **options):
    site = find_site(source)
    surface = write_surface(source, site, out, **options)
    mesh = trimesh.load_mesh(out / "mesh.obj", process=False)
    mesh.apply_transform(invert(surface.file_from_map["mesh.obj"]))
    return SimpleNamespace(source=source, site=site, surface=surface, out=out, mesh=mesh)


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    """Its glass has no surfels and its window's are 4 cm too narrow. One corner was not mapped, and one patch
    only by the network. The photos differ in exposure, a propeller is in all of them, and a bird in one."""
    surfels = b.surfels_of(b.house(fattened_m=0.04)[:-1])
    x, _, z = surfels["position_m"].T
    surfels["inferred"] = (np.abs(x - 3) < 0.4) & (np.abs(z - 3.3) < 0.3)
    cameras, propeller = b.cameras_before(b.front((0, 6), (0, 4), 0, None)), np.zeros((240, 320), bool)
    photos = [b.photo_of(b.house(), pose) * (0.75, 1.0, 1.3)[k % 3] for k, pose in enumerate(cameras)]
    propeller[60:100, 100:220] = True
    for photo in photos:
        photo[propeller] = MAGENTA
    photos[3][110:140, 145:175] = MAGENTA
    source = b.source_of(surfels[(x < 5) | (z < 3)], cameras, photos, propeller)
    return export(source, tmp_path_factory.mktemp("house"))


def pixels_of(made, points_m, number=0):
    """Columns and rows, with 0 at the picture's edge."""
    elevation = made.surface.elevations[number]
    wall_m = transform_points(
        invert(elevation.facade_from_wall) @ made.site.facade_from_map, np.array(points_m)
    )
    return wall_m[:, :2] * (1e3, -1e3) / elevation.mm_per_px + (0, elevation.size_px[1])


def values_at(made, kind, points_m):
    columns, rows = pixels_of(made, points_m).astype(int).T
    return np.array(Image.open(made.out / made.surface.elevations[0].files[kind]))[rows, columns]


def hits_m(mesh, start_m, way):
    """How far along a ray each triangle that it meets is, the nearest first."""
    a, one, other = mesh.triangles[:, 0], *(mesh.triangles[:, 1:] - mesh.triangles[:, :1]).swapaxes(0, 1)
    systems = np.stack([one, other, -np.tile(way, (len(a), 1))], -1)
    solid = np.abs(np.linalg.det(systems)) > 1e-12
    u, v, t = np.linalg.solve(systems[solid], (start_m - a[solid])[..., None])[..., 0].T
    return np.sort(t[(u >= 0) & (v >= 0) & (u + v <= 1) & (t > 0)]).tolist()


def test_the_mesh_is_flat_crisp_and_open_where_there_is_air_or_nothing_was_seen(house):
    ahead, along = np.array([0, 1, 0]), np.array([1, 0, 0])
    for x, z in np.random.default_rng(0).uniform((2.2, 0.2), (3.8, 3.8), (20, 2)):
        assert hits_m(house.mesh, (x, -2, z), ahead) == pytest.approx([2], abs=0.002)
    assert hits_m(house.mesh, (1.5, -2, 2), ahead) == pytest.approx([2 + b.RECESS_M], abs=0.03)
    assert hits_m(house.mesh, (0.01, 0.1, 2.01), along) == pytest.approx(
        [0.99, 1.99], abs=0.015
    )  # the reveals
    assert hits_m(house.mesh, (4.2, -2, 1.51), ahead) == pytest.approx([2 - b.PORCH_M, 2], abs=0.01)
    assert hits_m(house.mesh, (0, -0.5, 1.5), along) == []  # behind the column
    assert hits_m(house.mesh, (5.5, -2, 3.5), ahead) == []
    assert house.mesh.bounds[0, 2] > -0.02 and len(house.mesh.vertices) < 2000


def test_all_readers_find_one_sound_mesh_that_faces_the_street(house):
    import open3d

    made = house.surface.mesh
    for name in ("mesh.obj", "mesh.glb"):
        mesh = trimesh.load_mesh(house.out / name, process=False)
        np.testing.assert_allclose(mesh.vertices, made.vertices_m, atol=1e-5)
        np.testing.assert_allclose(mesh.visual.uv, made.uv, atol=1e-6)
        material = mesh.visual.material
        assert (
            material.image if name == "mesh.obj" else material.baseColorTexture
        ).size == house.surface.canvas_px
        assert mesh.nondegenerate_faces().all() and mesh.unique_faces().all() and mesh.is_winding_consistent
        assert mesh.face_normals[:, 2].min() > -0.01
        other = open3d.io.read_triangle_mesh(str(house.out / name))
        assert len(other.triangles) == len(made.triangles) and other.has_triangle_uvs()
        assert len(other.vertices) <= len(made.vertices_m)


def test_the_uvs_are_the_elevations_and_fill_the_square(house):
    uv, size_px = house.mesh.visual.uv, house.surface.elevations[0].size_px
    np.testing.assert_allclose(
        (uv * (1, -1) + (0, 1)) * size_px, pixels_of(house, house.mesh.vertices), atol=0.5
    )
    assert 0 <= uv.min() <= uv.min(0).max() < 0.02 and 0.98 < uv.max(0).min() <= uv.max() <= 1


def test_the_orthophoto_is_even_and_has_no_propeller_bird_or_ghost_of_the_column(house):
    x, z = (grid.ravel() for grid in np.mgrid[2.1:5:0.2, 0.1:4:0.2])
    x, z = (along[(np.abs(x - 4.2) > 0.2) | (z > 3)] for along in (x, z))
    true = b.colours(b.house()[1], (x - 2) / 4, z / 4)
    found = values_at(house, "photo", np.column_stack([x, 0 * x, z]))
    assert (found[:, 3] == 255).all()
    assert np.quantile(np.abs(found[:, :3] - true).max(1), 0.95) < 8
    assert np.abs(found[:, :3] - true).max() < 25


def test_the_pictures_agree_and_state_their_scale(house):
    (elevation,) = house.surface.elevations
    for kind in ("photo", "depth", "normals", "mask"):
        with Image.open(house.out / elevation.files[kind]) as image:
            assert image.size == elevation.size_px
            assert 25.4 / image.info["dpi"][0] == pytest.approx(elevation.mm_per_px)
    wall, pane, column, guess, gap = spots = [(3, 0, 1), (1.5, 0, 2), (4.2, 0, 1), (3, 0, 3.3), (5.5, 0, 3.5)]
    assert values_at(house, "mask", spots).tolist() == [MEASURED, INFERRED, MEASURED, INFERRED, UNSEEN]
    out_mm = (
        values_at(house, "depth", [wall, pane, column, guess]) * 1.0 - elevation.depth_zero
    ) * elevation.depth_mm_per_level
    assert out_mm == pytest.approx([0, -1e3 * b.RECESS_M, 1e3 * b.PORCH_M, 0], abs=30)
    assert values_at(house, "depth", [gap]) == 0 and values_at(house, "photo", [gap])[0, 3] == 0
    flat, jamb, sill = values_at(house, "normals", [wall, (1.0, 0, 2), (1.5, 0, 1.2)])
    assert flat == pytest.approx([128, 128, 255], abs=2) and jamb[0] > 240 and sill[1] > 240
    assert elevation.shares["unseen"] == pytest.approx(1 / 24, abs=0.03)


def test_the_window_is_one_rectangle_where_the_photos_show_it(house):
    layers = {g.get("id"): list(g) for g in ElementTree.parse(house.out / "outlines.svg").getroot()}
    (window,), (left, right, bottom, top) = layers["openings"], b.WINDOW_M
    corners = [[float(n) for n in pair.split(",")] for pair in window.get("points").split()]
    true = pixels_of(house, [(left, 0, bottom), (right, 0, bottom), (right, 0, top), (left, 0, top)])
    assert np.abs(corners - true).max() * house.surface.elevations[0].mm_per_px < 15
    assert len(layers["projections"]) == len(layers["wall"]) == 1 and not layers["ledges"]


def test_an_obtuse_corner_is_closed_once_and_shares_one_canvas_within_the_budget(tmp_path):
    panels = b.block([(0, 0), (4, 0), (6, 2.5)])
    cameras = np.vstack([b.cameras_before(piece, 3.0, [1.5])[::2] for piece in panels])
    surfels = b.surfels_of(panels, 0.04)
    surfels["position_m"] += (
        surfels["normal"] * 0.05 * np.prod(np.sin(9 * surfels["position_m"][:, ::2]), 1)[:, None]
    )
    source = b.source_of(surfels, cameras, [b.photo_of(panels, pose) for pose in cameras])
    made = export(source, tmp_path, max_vertices=1200, mm_per_px=20)
    assert 900 < len(made.mesh.vertices) <= 1200
    for x in np.linspace(3.5, 4.5, 21):
        assert len(hits_m(made.mesh, (x + 1.003, -2, 1.503), np.array([-0.5, 1, 0]))) == 1
    assert [e.files["photo"] for e in made.surface.elevations] == ["elevation.png", "wall2/elevation.png"]
    canvas_px = (made.mesh.visual.uv * (1, -1) + (0, 1)) * made.surface.canvas_px
    for number, elevation in enumerate(made.surface.elevations):
        own = (made.mesh.visual.uv[:, 0] > elevation.uv[0]) & (made.mesh.visual.uv[:, 0] < elevation.uv[2])
        true_px = pixels_of(made, made.mesh.vertices[own], number) + elevation.canvas_px
        assert own.sum() > 300 and np.abs(canvas_px[own] - true_px).max() < 0.5


@pytest.mark.parametrize(
    "options", [{"max_vertices": 3}, *({"mm_per_px": mm} for mm in (0, -1, 0.1, 900, np.nan))]
)
def test_what_cannot_be_served_is_refused_before_anything_is_written(house, tmp_path, options):
    with pytest.raises(InputError, match=f"--{next(iter(options)).replace('_', '-')}"):
        write_surface(house.source, house.site, tmp_path, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("eye_m", [(1.0, 0.6, 3.0), (-3.0, 0.2, 2.0), (4.0, 5.0, 1.5)])
def test_no_shadow_falls_from_above_a_tiles_ceiling(eye_m):
    blocks_m = np.random.default_rng(0).choice([0, 0, 0, 0, 0.1, 0.6], (5, 8)).astype(np.float32)
    terrain = Terrain.of(blocks_m.repeat(23, 0).repeat(27, 1), 0.01)
    quick, plain = [], []
    for row, column in product(range(0, 115, 2), range(0, 216, 2)):
        below_m = ceiling_m(terrain, row // NODE_PX, column // NODE_PX, eye_m)
        quick.append(in_shadow(terrain.heights_m, 0.01, row, column, eye_m, below_m))
        plain.append(in_shadow(terrain.heights_m, 0.01, row, column, eye_m, 1.0))
    assert quick == plain and np.mean(plain) > 0.02


def test_the_triangles_are_delaunay_tile_the_field_and_follow_its_heights():
    rows, columns = np.mgrid[:40, :60]
    height = 2 * np.sin(rows / 6) * np.cos(columns / 7)
    cells, triangles = triangulate(height, 10_000)
    (ax, ay), (bx, by) = (cells[triangles[:, 1:]] - cells[triangles[:, :1]]).transpose(1, 2, 0)
    areas = (ax * by - ay * bx) / 2
    assert areas.min() > 0 and areas.sum() == 39 * 59 and len(cells) < 200
    # Of all triangulations, Delaunay's has the least volume under the points lifted onto a paraboloid.
    oracle = Delaunay(cells).simplices
    oracle_areas = np.abs(np.linalg.det(cells[oracle[:, 1:]] - cells[oracle[:, :1]])) / 2
    lifted = (cells**2).sum(1)
    assert areas @ lifted[triangles].sum(1) == pytest.approx(oracle_areas @ lifted[oracle].sum(1), rel=1e-12)
    middles = cells[triangles].mean(1)
    true = 2 * np.sin(middles[:, 1] / 6) * np.cos(middles[:, 0] / 7)
    assert np.abs(height[cells[:, 1], cells[:, 0]][triangles].mean(1) - true).max() < 0.6


@pytest.mark.parametrize("radius", [40, 90])
def test_an_arch_is_not_squared(radius):
    rows, columns = np.mgrid[:160, :100]
    centre = np.array([49.5, 149.5 - radius])
    piece = (np.abs(columns - 49.5) < 40) & (rows > 9)
    piece &= (rows < centre[1]) | (np.hypot(columns - centre[0], rows - centre[1]) < radius)
    assert rectangle(piece) is None
    assert np.linalg.norm(arch(piece)[2:] - centre, axis=1) == pytest.approx(radius, abs=1)


@pytest.mark.parametrize("side_m", [0.1, 1.0])
def test_a_scrap_of_wall_in_black_photos_is_a_mesh_or_no_wall(tmp_path, side_m):
    scrap = b.front((0, side_m), (0, side_m), 0, b.STONE)
    surfels, cameras = b.surfels_of([scrap], side_m / 20), b.cameras_before(scrap, 2.0, [0.5])
    source = b.source_of(surfels, cameras, np.zeros((len(cameras), 240, 320, 3)))
    if side_m < 1:
        assert find_site(source) is None
    else:
        assert export(source, tmp_path).mesh.area == pytest.approx(1, abs=0.2)
