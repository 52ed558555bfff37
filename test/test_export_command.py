"""`cairn export` and `cairn projector`, on the scan of a small simulated flight."""

import json
import re
import shutil
import sqlite3
from dataclasses import replace

import cv2
import laspy
import numpy as np
import open3d
import pycolmap
import pytest
import trimesh
from playwright.sync_api import sync_playwright
from scipy.spatial import KDTree

from cairn_bringup import finishing
from cairn_bringup.finished_scan import is_finished
from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.plan import SHORT
from cairn_core.errors import InputError
from cairn_core.geometry import make_pose, transform_points
from cairn_core.scan import Scan
from cairn_core.tapes import Tape, write_tapes
from cairn_export import exporting
from cairn_export.projection.projector import Projector
from cairn_export.projection.raster import Beams
from cairn_export.projection.saving import read_saved, restore
from cairn_export.publishing import digests, staging
from cairn_export.scale import Taped, find_scale
from cairn_export.source import Source
from test_refine_command import cairn, map_of

PLAN = replace(SHORT, image_size=(200, 150), image_rate_hz=3.0, speed_m_s=1.6, start_s=4.0)
NAME = "<img src=x onerror=alert(1)> & Söhne"
LAMP = Projector((480, 270), 1.1, (0.05, 0.3), make_pose(np.diag([1.0, -1, -1]), np.array([5.0, 0.8, 15.0])))


def manifest_of(out):
    return json.loads((out / "export.json").read_text())


def far_apart_m(run):
    points_m = map_of(run)["position_m"].astype(float)
    return points_m[points_m[:, 0].argsort()[[len(points_m) // 10, -len(points_m) // 10]]]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    write_flight(folder := tmp_path_factory.mktemp("small"), PLAN)
    given = "--poses", folder / "truth.tum", "--set", "depth.model=none"
    assert cairn("map", folder / "bag", "--out", folder / NAME, *given) == 0
    return folder / NAME


@pytest.fixture(scope="module")
def exported(run):
    assert cairn("export", run, "--out", run.parent / "export") == 0
    return run.parent / "export"


@pytest.fixture(scope="module")
def table(exported):
    """The mesh's outermost points in every direction, as Blender shows them."""
    vertices_m = trimesh.load_mesh(exported / "mesh.obj", process=False).vertices
    vertices_m = vertices_m[((LAMP.pixels(vertices_m) > 0) & (LAMP.pixels(vertices_m) < LAMP.size_px)).all(1)]
    directions = (np.indices((3, 3, 3)).reshape(3, -1) - 1) * np.array([[1], [2], [8]])
    points_m = vertices_m[np.unique((vertices_m @ directions).argmax(0))]
    rows = [
        f"P{number},{x:.4f},{-z:.4f},{y:.4f},{u:.2f},{v:.2f}"
        for number, (x, y, z, u, v) in enumerate(np.hstack([points_m, LAMP.pixels(points_m)]))
    ]
    path = exported.parent / "points.csv"
    path.write_text("\n".join(["name,blender_x,blender_y,blender_z,projector_x,projector_y", *rows]))
    return path


@pytest.fixture(scope="module")
def aligned(exported, table):
    """With a projector, and dots painted over the elevation itself."""
    out = shutil.copytree(exported, exported.parent / "aligned")
    dots = np.zeros_like(cv2.imread(str(out / "elevation.png")))
    dots[(np.indices(dots.shape[:2]) % 24 < 12).all(0)] = (0, 128, 255)
    cv2.imwrite(str(out / "elevation.png"), dots)
    given = "--points", table, "--size", "480x270", "--artwork", out / "elevation.png"
    assert cairn("projector", out, "left", *given) == 0
    return out


@pytest.fixture(scope="module")
def taped(run, aligned):
    """Exported again into the scan's own folder, 3 % larger, with a check that is 5 cm off."""
    out = shutil.copytree(aligned, run.parent / "taped")
    shutil.copytree(run, out, dirs_exist_ok=True)
    ends_m = far_apart_m(run)
    length_m = 1.03 * np.linalg.norm(np.subtract(*ends_m))
    with Scan(out) as scan:
        write_tapes(scan, [Tape.between(ends_m, length_m + 0.05, scan.poses("final"))])
    (out / "notes.txt").write_text("mine")
    assert (
        cairn("export", out, "--out", out, "--tape", *ends_m.round(5).ravel(), length_m, "--mm-per-px", 40)
        == 0
    )
    return out


@pytest.fixture(scope="module")
def moved(run, aligned, tmp_path_factory):
    """Exported again after the map has moved, as with a second battery, and with two keyframes apart."""
    folder = tmp_path_factory.mktemp("moved")
    out, points = (
        shutil.copytree(aligned, folder / "export"),
        read_saved(aligned / "projectors/left")["points"],
    )
    hosts = {int(point["host"]["keyframe"].split()[0]) for point in points + manifest_of(out)["walls"]}
    with Scan(shutil.copytree(run, folder / NAME)) as scan:
        poses = scan.poses("final")
        poses.segments[sorted(set(range(len(poses))) - hosts)[:2]] = 3
        poses.map_from_camera[:, :3, 3] += 0.3, 0.1, -0.2
        scan.set_final(poses, list(scan.submaps("final")), scan.note("final"))
    assert cairn("export", folder / NAME, "--out", out, "--mm-per-px", 80) == 0
    return out


def test_every_3d_file_lies_where_file_from_map_says(run, taped):
    surfels, manifest = map_of(run), manifest_of(taped)
    project = pycolmap.Reconstruction(taped / "colmap/sparse/0")
    clouds = {
        "points.ply": np.asarray(open3d.io.read_point_cloud(str(taped / "points.ply")).points),
        "splats.ply": trimesh.load(taped / "splats.ply", process=False).vertices,
        "points.las": laspy.read(taped / "points.las").xyz,
    }
    others = {
        "mesh.obj": trimesh.load_mesh(taped / "mesh.obj").vertices,
        "mesh.glb": trimesh.load_mesh(taped / "mesh.glb").vertices,
        "colmap/sparse/0/points3D.txt": np.array([point.xyz for point in project.points3D.values()]),
    }
    assert manifest["file_from_map"].keys() == {*clouds, *others}
    for name, file_from_map in manifest["file_from_map"].items():
        assert np.linalg.svd(np.array(file_from_map)[:3, :3])[1] == pytest.approx(1.03, abs=1e-3)
        expected_m = transform_points(np.array(file_from_map), surfels["position_m"].astype(float))
        if name in clouds:
            assert np.abs(clouds[name] - expected_m).max() < 2e-4
        else:
            assert np.median(KDTree(expected_m).query(others[name])[0]) < 0.08
    project.update_point_3d_errors()
    assert project.compute_mean_reprojection_error() < 0.3
    assert laspy.read(taped / "points.las").header.parse_crs().to_epsg() == manifest["earth"]["epsg"]
    assert [tape["error_m"] for tape in manifest["scale"]["tapes"]] == pytest.approx([0, -0.05], abs=1e-3)
    assert cv2.imread(str(taped / "elevation.png")).shape[1] * 0.04 == pytest.approx(
        manifest["walls"][0]["width_m"]
    )


def test_exporting_again_keeps_what_is_the_users_and_the_scans(run, aligned, taped):
    before, after = digests(aligned), digests(taped)
    assert after["elevation.kept-1.png"] == before["elevation.png"] != after["elevation.png"]
    assert [name for name in after if ".kept-" in name or name.startswith(".")] == ["elevation.kept-1.png"]
    assert {name: after[name] for name in manifest_of(taped)["files"]} == manifest_of(taped)["files"]
    untouched = {
        name: value
        for name, value in (before | digests(run)).items()
        if name.startswith("projectors") or name in digests(run)
    }
    assert [name for name in untouched if after.get(name) != untouched[name]] == [
        "scan.db"
    ]  # it got the tape
    assert (taped / "notes.txt").read_text() == "mine"


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_scan_is_not_finished_until_it_holds_its_report(run, tmp_path, monkeypatch):
    shutil.copy(run / "scan.db", tmp_path)
    with Scan(tmp_path) as scan:
        assert scan.note("final")["report"]["earth"]
        scan.set_note("final", None)
    monkeypatch.setattr(finishing, "make_report", interrupt)
    assert cairn("export", tmp_path, "--out", tmp_path / "export") == 130
    assert not is_finished(tmp_path)


def test_an_interrupted_or_refused_export_changes_nothing(run, exported, tmp_path, monkeypatch, capsys):
    out, ends_m = shutil.copytree(exported, tmp_path / "export"), far_apart_m(run)
    monkeypatch.setattr(exporting, "write_colmap", interrupt)
    assert cairn("export", run, "--out", out, "--mm-per-px", 80) == 130
    assert cairn("export", run, "--out", out, "--tape", *(ends_m + 50).ravel(), 9) == 2
    assert cairn("export", run, "--out", out / "mesh.obj") == 2
    with staging(out):
        assert cairn("export", run, "--out", out) == 2
    with sqlite3.connect(shutil.copytree(run, tmp_path / "other") / "scan.db") as other:
        other.execute("UPDATE keyframes SET scan = 7")
    assert cairn("export", tmp_path / "other", "--out", out) == 2
    with Scan(tmp_path / "other") as scan:
        final = scan.note("final")
        scan.set_note("final", final | {"report": final["report"] | {"fault": "A foreign lens."}})
    assert cairn("export", tmp_path / "other", "--out", out, "--overwrite") == 2
    wanted = "Interrupted.*from anything.*Cannot write.*Another cairn.*another scan.*foreign lens"
    assert re.search(wanted, capsys.readouterr().err, re.DOTALL)
    assert digests(out) == digests(exported)


def test_the_report_is_one_page_that_keeps_text_as_text(moved, taped):
    with sync_playwright() as driver:
        page, asked = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address := (moved / "report.html").as_uri())
        assert page.inner_text("h1") == NAME
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        assert asked == [address]
        for words in (
            "From the outside poses",
            "No length was checked",
            "Segment 3 (2 keyframes",
            "EPSG:32632",
        ):
            assert words in page.inner_text("body")
        page.goto((taped / "report.html").as_uri())
        assert re.search("From a taped distance.*differs by 50 mm", page.inner_text("body"), re.DOTALL)
        for paper in ("A4", "Letter"):
            assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 1


def cast(vertices_m, triangles, projector):
    """Open3D's rays through each pixel's centre, and which of them meet the front of a triangle."""
    scene = open3d.t.geometry.RaycastingScene()
    scene.add_triangles(np.float32(vertices_m), np.uint32(triangles))
    beams = projector.beams(np.indices(projector.size_px).T.reshape(-1, 2)).reshape(
        *projector.size_px[::-1], 3
    )
    rays = np.dstack(np.broadcast_arrays(projector.position_m, beams)).astype(np.float32)
    hits = {name: found.numpy() for name, found in scene.cast_rays(rays).items()}
    return hits, np.isfinite(hits["t_hit"]) & ((hits["primitive_normals"] * beams).sum(2) < 0)


def test_beams_meet_the_triangles_that_open3d_finds_even_those_that_reach_behind():
    vertices_m = np.random.default_rng(0).uniform((-5, -8, -10), (15, 12, 2), (60, 3))
    vertices_m[:3] = (-40, -1, 30), (50, -1, 30), (5, 0, -30)  # a floor under the projector
    triangles = np.arange(60, dtype=np.int32).reshape(-1, 3)
    (hits, nearness), (expected, lit) = (
        Beams(LAMP, vertices_m, triangles).cast(),
        cast(vertices_m, triangles, LAMP),
    )
    assert (vertices_m[triangles[hits[lit]], 2] > LAMP.position_m[2]).any() and 0.1 < lit.mean() < 0.9
    assert (hits == np.where(lit, expected["primitive_ids"].astype(int), -1)).mean() > 0.9999
    assert np.quantile(np.abs(nearness * np.nan_to_num(expected["t_hit"], posinf=0) - 1)[lit], 0.999) < 1e-4


def test_artwork_is_drawn_where_the_objs_uvs_put_it(aligned):
    mesh, artwork = (
        trimesh.load_mesh(aligned / "mesh.obj", process=False),
        cv2.imread(str(aligned / "elevation.png")),
    )
    solved = restore(
        read_saved(aligned / "projectors/left"), np.array(manifest_of(aligned)["facade_from_map"])
    )
    assert np.abs(solved.pixels(mesh.vertices) - LAMP.pixels(mesh.vertices)).max() < 1
    hits, lit = cast(mesh.vertices, mesh.faces, fine := replace(solved, size_px=(1440, 810)))
    s, t = hits["primitive_uvs"][lit].T
    u, v = np.einsum("kn,nki->in", [1 - s - t, s, t], mesh.visual.uv[mesh.faces[hits["primitive_ids"][lit]]])
    red = np.zeros(fine.size_px[::-1], np.float32)
    height, width, _ = artwork.shape
    red[lit] = (
        artwork[
            np.minimum((1 - v) * height, height - 1).astype(int),
            np.minimum(u * width, width - 1).astype(int),
            2,
        ]
        / 255
    )
    expected = cv2.resize(red, LAMP.size_px, interpolation=cv2.INTER_AREA)

    shown = cv2.imread(str(aligned / "projectors/left/artwork/elevation.png"))
    light = (shown[..., 2] / 255) ** 2.2
    errors = [np.abs(np.roll(light, shift, (0, 1)) - expected).mean() for shift in ((0, 0), (0, 1), (1, 0))]
    assert errors[0] < 0.4 * min(errors[1:])  # half a pixel off would give 1
    assert (shown[shown[..., 2] == 255] == (0, 128, 255)).all(1).mean() > 0.9
    assert len(np.unique(shown[..., 2])) > 50  # edges are smooth
    near = cv2.dilate(
        cv2.resize(np.float32(lit), LAMP.size_px, interpolation=cv2.INTER_AREA), np.ones((3, 3))
    )
    assert (near == 0).mean() > 0.1 and shown[near == 0].mean() < 0.01
    lines = cv2.imread(str(aligned / "projectors/left/pattern.png")).min(2) > 200
    assert lines.mean() > 0.002 and near[lines].all()


def test_a_projector_its_table_and_its_artwork_outlive_a_new_scale(aligned, taped, table, tmp_path):
    out = shutil.copytree(taped, tmp_path / "export")
    assert "position is stated for the earlier scale" in " ".join(manifest_of(out)["warnings"])
    before = cv2.imread(str(aligned / "projectors/left/artwork/elevation.png")).astype(float)
    first = json.loads((aligned / "projectors/left/projector.json").read_text())
    for given in ((), ("--points", table)):
        artwork = "--artwork", out / "elevation.kept-1.png", "--out", tmp_path / "shown.png"
        assert cairn("projector", out, "LEFT", *given, *artwork) == 0
        after = cv2.imread(str(tmp_path / "shown.png")).astype(float)
        assert np.abs(after - before).mean() < 0.3 * np.abs(np.roll(after, 1, 1) - before).mean()
        saved = json.loads((out / "projectors/left/projector.json").read_text())
        assert saved["obj"]["position_m"] == pytest.approx(
            1.03 * np.array(first["obj"]["position_m"]), abs=0.05
        )


def test_a_table_and_its_artwork_follow_a_map_that_has_moved(aligned, moved, table, tmp_path, capsys):
    out = shutil.copytree(moved, tmp_path / "export")
    assert "left is stale" in " ".join(manifest_of(out)["warnings"])
    assert cairn("projector", out, "left") == 2
    assert "stale" in capsys.readouterr().err
    artwork = "--artwork", out / "elevation.kept-1.png", "--out", tmp_path / "shown.png"
    assert cairn("projector", out, "left", "--points", table, *artwork) == 0
    was_m, now_m = (
        np.array(read_saved(folder / "projectors/left")["map_from_projector"])[:3, 3]
        for folder in (aligned, out)
    )
    assert now_m - was_m == pytest.approx([0.3, 0.1, -0.2], abs=0.01)
    before = cv2.imread(str(aligned / "projectors/left/artwork/elevation.png")).astype(float)
    after = cv2.imread(str(tmp_path / "shown.png")).astype(float)
    assert np.abs(after - before).mean() < 0.5 * np.abs(np.roll(after, 1, 1) - before).mean()

    saved = out / "projectors/left/projector.json"
    saved.write_text(saved.read_text().replace(" at ", " at 1"))  # as if other frames had been keyframes
    assert cairn("projector", out, "left", "--points", table) == 2
    assert "another map" in capsys.readouterr().err


def test_a_scan_with_no_wall_still_gives_its_points_and_photos(run, tmp_path, capsys):
    with Scan(shutil.copytree(run, tmp_path / "scan")) as scan:
        few = [replace(submap, surfels=submap.surfels[:4]) for submap in scan.submaps("final")]
        scan.set_final(scan.poses("final"), few, scan.note("final"))
    out = tmp_path / "export"
    assert cairn("export", tmp_path / "scan", "--out", out) == 3
    assert "no upright wall" in capsys.readouterr().err and "no mesh" in (out / "report.html").read_text()
    frames = manifest_of(out)["file_from_map"]
    assert frames.keys() == {"points.ply", "points.las", "splats.ply", "colmap/sparse/0/points3D.txt"}
    assert np.array(frames["points.ply"]) == pytest.approx(np.eye(4))
    points_m = np.asarray(open3d.io.read_point_cloud(str(out / "points.ply")).points)
    assert points_m == pytest.approx(map_of(tmp_path / "scan")["position_m"], abs=1e-5)
    assert cairn("projector", out, "left") == 2
    assert "no wall" in capsys.readouterr().err


def test_artwork_on_the_canvas_of_two_walls_is_cut_between_them(aligned, tmp_path):
    out, manifest = shutil.copytree(aligned, tmp_path / "export"), manifest_of(aligned)
    width, height = manifest["mesh"]["canvas_px"]
    manifest["walls"] = [manifest["walls"][0] | {"canvas_px": [width, 0]}, manifest["walls"][0] | {"wall": 2}]
    manifest["mesh"]["canvas_px"] = [2 * width, height]
    (out / "export.json").write_text(json.dumps(manifest))
    dots = cv2.imread(str(out / "elevation.png"))
    rgba = np.dstack(
        [np.hstack([255 - dots, np.where(dots.any(2, keepdims=True), dots, 200)]), np.tile(dots[..., 2], 2)]
    )
    cv2.imwrite(str(tmp_path / "canvas.png"), rgba.astype(np.uint16) * 257)
    assert cairn("projector", out, "left", "--artwork", tmp_path / "canvas.png") == 0
    shown, expected = (
        cv2.imread(str(out / f"projectors/left/artwork/{name}.png")) for name in ("canvas", "elevation")
    )
    assert expected.mean() > 5 and cv2.absdiff(shown, expected).mean() < 0.1


def test_a_tape_in_the_wrong_unit_does_not_overrule_an_imu(run):
    source, ends_m = Source(map_of(run), np.empty(0), np.empty((0, 4, 4)), None, None), far_apart_m(run)
    in_feet = Taped(ends_m, Taped(ends_m, 0).mapped_m / 0.3048)
    with pytest.raises(InputError, match="If you meant feet"):
        find_scale(source, ["imu"], 0.002, [in_feet])
    assert "feet" in find_scale(source, ["outside poses"], None, [in_feet]).warnings[0]


def test_points_on_one_plane_of_the_elevation_ask_for_more_and_a_stray_is_named(exported, tmp_path, capsys):
    out, wall = shutil.copytree(exported, tmp_path / "export"), manifest_of(exported)["walls"][0]
    levels = cv2.imread(str(out / "depth.png"), cv2.IMREAD_UNCHANGED)
    out_m = (levels - float(wall["depth_zero"])) * wall["depth_mm_per_level"] / 1e3
    flat = cv2.erode(np.uint8(np.abs(out_m) < 0.1), np.ones((7, 7), np.uint8))
    rows, columns = np.random.default_rng(0).permutation(np.argwhere(flat))[:10].T
    across_m = np.column_stack([columns + 0.5, len(levels) - rows - 0.5]) * wall["mm_per_px"] / 1e3
    pixels = LAMP.pixels(np.column_stack([across_m, out_m[rows, columns]]))
    pixels[4] += 20
    header = "elevation_x,elevation_y,projector_x,projector_y"
    np.savetxt(tmp_path / "points.csv", np.column_stack([columns, rows, pixels]), "%.1f", ",", header=header)
    assert cairn("projector", out, "one", "--points", tmp_path / "points.csv", "--size", "480x270") == 0
    said = capsys.readouterr().out
    assert re.search(
        "9 points, to 0.[0-3] px.*Point on line 6 is mis-picked.*one plane.*--throw", said, re.DOTALL
    )

    assert "loosely" not in said
    twice = [np.delete(np.column_stack([columns, rows, pixels + off_px]), 4, 0) for off_px in (-3, 3)]
    np.savetxt(tmp_path / "points.csv", np.vstack(twice), "%.1f", ",", header=header)
    assert cairn("projector", out, "one", "--points", tmp_path / "points.csv") == 0
    assert "fit loosely" in capsys.readouterr().out

    # Counted from the bottom, they fit as well: a projector behind the wall.
    table = np.column_stack([columns, rows, pixels * (1, -1) + (0, 269)])
    np.savetxt(tmp_path / "points.csv", np.delete(table, 4, 0), "%.1f", ",", header=header)
    assert cairn("projector", out, "one", "--points", tmp_path / "points.csv") == 2
    assert "mirrored" in capsys.readouterr().err


def test_the_projectors_bad_input_writes_nothing(run, exported, table, tmp_path, capsys):
    before, swapped = digests(exported), tmp_path / "swapped.csv"
    swapped.write_text(table.read_text().replace("blender_", "obj_"))
    cv2.imwrite(str(tmp_path / "square.png"), np.zeros((100, 100), np.uint8))
    solving = "--points", table, "--size", "480x270"
    for arguments, message in [
        ((run, "one", *solving), "no export"),
        ((exported, "one"), "No projector 'one' is saved"),
        ((exported, "one", "--points", table), "--size"),
        ((exported, "one", "--points", swapped, "--size", "480x270"), "would be on it as blender_x"),
        ((exported, "one", *solving, "--artwork", tmp_path / "square.png"), "same shape"),
        ((exported, "one", *solving, "--artwork", table), "no picture"),
        (
            (exported, "one", *solving, "--artwork", exported / "mask.png", "--out", exported / "depth.png"),
            "another --out",
        ),
    ]:
        assert cairn("projector", *arguments) == 2
        assert message in capsys.readouterr().err
    assert digests(exported) == before
