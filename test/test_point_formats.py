"""LAS, splats and COLMAP, each opened with another project's reader."""

import cv2
import laspy
import numpy as np
import open3d
import pycolmap
import pyproj
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from cairn_core import masks
from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import invert, make_pose, transform_points
from cairn_core.records import OBSERVATION, Key, Keyframe
from cairn_export.colmap import write_colmap
from cairn_export.las import write_las
from cairn_export.placing import place
from cairn_export.source import Source
from cairn_export.splats import write_splats
from surfel_scenes import wall

LENS = Pinhole(320, 240, 200.0, 201.0, 161.3, 118.2)
TURN = make_pose(Rotation.from_rotvec([0.3, -1.1, 0.5]).as_matrix(), np.array([3.0, -2.0, 5.0]))
SIGMAS = {"horizontal_sigma_m": 2.0, "altitude_m": 450.0, "altitude_sigma_m": 4.0, "heading_sigma_deg": 1.0}


@pytest.fixture
def surfels():
    surfels, rng = wall(60.0, 20.0, 2.0), np.random.default_rng(0)
    surfels["normal"] = Rotation.random(len(surfels), random_state=0).apply([0, 0, 1])
    surfels["normal"][:2] = [(0, 0, 1), (0, 0, -1)]
    surfels["rgb"], surfels["sigma_m"] = rng.integers(0, 256, (len(surfels), 3)), rng.random(len(surfels))
    return surfels


@pytest.mark.parametrize(
    ("latitude", "longitude", "epsg"), [(60.1, 11.9, 32632), (-33.9, 151.2, 32756), (-85.0, 40.0, 32761)]
)
def test_las_lies_on_earth_where_geodesics_put_it(tmp_path, surfels, latitude, longitude, epsg):
    earth = {"latitude_deg": latitude, "longitude_deg": longitude, "heading_deg": 70.0, **SIGMAS}
    pivot_m, scale = np.array([10.0, 5.0, 2.0]), 1.01
    placing = place(earth, pivot_m, scale)
    write_las(tmp_path / "points.las", surfels, placing.grid_from_map, placing.epsg)

    las = laspy.read(tmp_path / "points.las")
    crs = las.header.parse_crs()
    assert crs.to_epsg() == epsg
    longitudes, latitudes = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(las.x, las.y)
    origin = np.ones(len(surfels)) * [[longitude], [latitude]]
    bearings_deg, _, ranges_m = pyproj.Geod(ellps="WGS84").inv(*origin, longitudes, latitudes)
    turns, ranges_m = np.radians(70.0 - bearings_deg), ranges_m * (1 + 450 / 6.38e6)
    found_m = np.column_stack([ranges_m * np.cos(turns), ranges_m * np.sin(turns), np.array(las.z) - 450])
    assert found_m == pytest.approx(pivot_m + scale * (surfels["position_m"] - pivot_m), abs=5e-4)
    assert np.array_equal(las.sigma, surfels["sigma_m"])
    assert np.array_equal(las.red >> 8, surfels["rgb"][:, 0])
    normals = np.column_stack([las.NormalX, las.NormalY, las.NormalZ])
    assert normals @ placing.grid_from_map[:3, :3] / scale == pytest.approx(surfels["normal"], abs=0.01)


def test_a_hover_with_no_heading_is_not_placed():
    assert (
        place({"latitude_deg": 1.0, "longitude_deg": 2.0, "heading_deg": None, **SIGMAS}, np.zeros(3), 1.0)
        is None
    )


def test_splats_are_flat_along_their_normals(tmp_path, surfels):
    write_splats(tmp_path / "splats.ply", surfels, TURN)
    read = open3d.t.io.read_point_cloud(str(tmp_path / "splats.ply")).point
    positions_m, turns, scales_m = (read[name].numpy() for name in ("positions", "rot", "scale"))
    assert positions_m == pytest.approx(transform_points(TURN, surfels["position_m"]), abs=1e-4)
    thin = Rotation.from_quat(turns[:, [1, 2, 3, 0]]).apply([0, 0, 1])
    assert np.abs((thin @ TURN[:3, :3] * surfels["normal"]).sum(1)) == pytest.approx(1, abs=1e-5)
    assert np.exp(-0.5 * (surfels["radius_m"] / scales_m[:, 0]) ** 2) == pytest.approx(0.5, abs=1e-4)
    assert (scales_m[:, 2] < 0.05 * scales_m[:, 1]).all()
    assert 255 * (0.5 + 0.28209479 * read["f_dc"].numpy()) == pytest.approx(surfels["rgb"], abs=0.01)


def source_of(camera, poses, photos, observations, mask=b""):
    keyframes = [
        Keyframe(Key(0, 0, 2 * index), 0, camera, cv2.imencode(".png", photo)[1].tobytes(), seen, mask)
        for index, (photo, seen) in enumerate(zip(photos, observations, strict=True))
    ]
    return Source(
        wall(1, 1, 0.5), 2 * np.arange(len(poses)), poses, camera, lambda index: keyframes[index // 2]
    )


@pytest.mark.parametrize(
    ("camera", "model"),
    [
        (Camera(LENS, "radtan", (-0.14, 0.05, 0.003, -0.002, 0.0)), "OPENCV"),
        (Camera(LENS, "radtan", (-0.14, 0.05, 0.003, -0.002, 0.02, 0.05, 0.01, 0.003)), "FULL_OPENCV"),
        (Camera(LENS, "equidistant", (0.05, -0.02, 0.01, 0.002)), "OPENCV_FISHEYE"),
    ],
)
def test_pycolmap_confirms_the_tie_points(tmp_path, camera, model):
    rng = np.random.default_rng(0)
    points_m = rng.uniform((-2.5, -2, 5), (2.5, 2, 7), (80, 3))
    poses = make_pose(
        Rotation.from_rotvec(rng.normal(0, 0.03, (6, 3))).as_matrix(), np.linspace((-1, 0, 0), (1, 0, 0), 6)
    )
    seen = np.zeros((6, 80), OBSERVATION)
    seen["track"] = np.arange(80)
    seen["pixel"] = [camera.project(transform_points(pose, points_m)) for pose in invert(poses)]
    seen["pixel"] += rng.normal(0, 0.05, (6, 80, 2))
    seen["pixel"][2, :10] += 3  # tracks that slipped
    hidden = np.zeros((240, 320), bool)
    hidden[:70] = True
    source = source_of(
        camera, poses, np.full((6, 240, 320, 3), (30, 60, 90), np.uint8), seen, masks.pack(hidden)
    )
    figures = write_colmap(tmp_path, source, TURN)

    project = pycolmap.Reconstruction(tmp_path / "sparse/0")
    stated_px = project.compute_mean_reprojection_error()
    project.update_point_3d_errors()
    assert project.cameras[1].model.name == model
    assert project.compute_mean_reprojection_error() == pytest.approx(stated_px, abs=0.002)
    assert stated_px == pytest.approx(figures["reprojection_error_px"], abs=0.005) and stated_px < 0.08
    found_m = np.array([point.xyz for point in project.points3D.values()])
    assert len(found_m) > 55 and KDTree(transform_points(TURN, points_m)).query(found_m)[0].max() < 0.05
    assert {tuple(point.color) for point in project.points3D.values()} == {(90, 60, 30)}
    for number, image in project.images.items():
        assert image.projection_center() == pytest.approx((TURN @ poses[number - 1])[:3, 3])
        assert (tmp_path / "images" / image.name).read_bytes() == source.load(2 * number - 2).photo
        assert np.array_equal(cv2.imread(str(tmp_path / "masks" / f"{image.name}.png"), 0) == 0, hidden)
        assert min(point.xy[1] for point in image.points2D) >= 70


def test_photos_that_tracking_could_not_join_are_matched(tmp_path):
    poster = cv2.resize(
        np.random.default_rng(0).integers(0, 256, (30, 50), np.uint8),
        (400, 240),
        interpolation=cv2.INTER_CUBIC,
    )
    poses = make_pose(np.array([np.eye(3)] * 2), np.array([(0.0, 0, 0), (2.0, 0, 0)]))
    source = source_of(Camera(LENS), poses, [poster[:, :320], poster[:, 80:]], np.zeros((2, 0), OBSERVATION))
    write_colmap(tmp_path, source, np.eye(4))
    depths_m = [point.xyz[2] for point in pycolmap.Reconstruction(tmp_path / "sparse/0").points3D.values()]
    assert len(depths_m) > 100 and np.array(depths_m) == pytest.approx(5.0, abs=0.05)


def test_a_rolling_shutter_does_not_bend_the_tie_points(tmp_path):
    camera, points_m = (
        Camera(LENS, readout_s=0.03),
        np.random.default_rng(0).uniform((-2, -2, 5), (2, 2, 7), (50, 3)),
    )
    poses = make_pose(np.array([np.eye(3)] * 2), np.array([(-1.0, 0, 0), (1.0, 0, 0)]))
    seen = np.zeros((2, 50), OBSERVATION)
    seen["track"], seen["flow_px_s"][0] = np.arange(50), (200, 0)
    seen["pixel"] = [camera.project(points_m - pose[:3, 3]) for pose in poses]
    seen["pixel"] += seen["flow_px_s"] * 0.03 * (seen["pixel"][..., 1:] / 240 - 0.5)  # lower rows are later
    figures = write_colmap(
        tmp_path, source_of(camera, poses, np.zeros((2, 240, 320), np.uint8), seen), np.eye(4)
    )
    project = pycolmap.Reconstruction(tmp_path / "sparse/0")
    assert np.array([project.points3D[k + 1].xyz for k in range(50)]) == pytest.approx(points_m, abs=1e-3)
    project.update_point_3d_errors()
    assert figures["reprojection_error_px"] == pytest.approx(
        project.compute_mean_reprojection_error(), abs=0.002
    )
