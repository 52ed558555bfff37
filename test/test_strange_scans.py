"""Scans that are damaged, foreign, read-only, or made to do harm."""

import json
import re
import shutil
import sqlite3
import struct
import subprocess
import sys
import zlib
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import trimesh
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from cairn_bringup.cli import main
from cairn_bringup.page.finished import Finished
from cairn_core.errors import InputError
from cairn_core.scan import Scan
from stored_scans import cairn, copy_of

HOSTILE = "<img src=x onerror=alert(1)>]]>&\x1b[2J\x9b\r\nend_header\nmtllib 100%20?a=b#c\u202e"
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
FOREVER = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT count(*) FROM r"
_HEADER = b"IHDR" + struct.pack(">IIBBBBB", 9_000, 9_000, 8, 0, 0, 0, 0)
GIANT_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\r" + _HEADER + zlib.crc32(_HEADER).to_bytes(4) + b"\0\0\0\0IDAT"


def sql(script):
    def spoil(path):
        with closing(sqlite3.connect(path)) as db:
            db.executescript(script)

    return spoil


def noted(name, place, value):
    return sql(f"UPDATE notes SET json = json_set(json, '${place}', json('{value}')) WHERE name = '{name}'")


def foreign(path):
    path.unlink()
    sql("CREATE TABLE keyframes (id)")(path)


def refusals(folder, capsys, commands):
    """What each command says. It must be one line, and the scan must be left as it was."""
    before, said = (folder / "scan.db").read_bytes(), []
    arguments = {
        "render": ["--out", folder.parent / "a.png", "--keyframe", 3, "--over-photo"],
        "export": ["--out", folder.parent / "show"],
    }
    for command in commands:
        if command == "view":  # which would serve for ever if it did not refuse
            with pytest.raises(InputError) as refusal:
                Finished(folder)
            said.append(str(refusal.value))
            continue
        words = [command, folder, *arguments.get(command, [])]
        words = ["map", "no-bag", "--out", folder, "--resume"] if command == "resume" else words
        assert main([*map(str, words)]) == 2, command
        said += capsys.readouterr().err.splitlines()
    assert len(said) == len(commands) and (folder / "scan.db").read_bytes() == before
    return said


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (sql("PRAGMA user_version = 2"), "Update Cairn"),
        (foreign, "not a Cairn scan"),
        (lambda path: path.write_text("no database\n" * 99), "not a Cairn scan"),
        (lambda path: path.write_bytes(path.read_bytes()[:200_000]), "cut short"),
        (
            lambda path: path.write_bytes(path.read_bytes().replace(b"TABLE legs", b"TABLE \xff'gs")),
            "damaged",
        ),
        (sql("DROP TABLE legs"), "its tables are not"),
        (sql(f"DROP TABLE keyframes; CREATE VIEW keyframes AS {FOREVER}"), "its tables are not"),
        (sql(f"CREATE TRIGGER t AFTER INSERT ON notes BEGIN {FOREVER}; END"), "its tables are not"),
        (sql("ALTER TABLE notes ADD COLUMN big AS (hex(json))"), "its tables are not"),
        (sql("CREATE INDEX i ON submaps (hex(surfels))"), "its tables are not"),
        (sql("DELETE FROM keyframes WHERE keyframe = 3"), "a keyframe is missing"),
        (sql("DELETE FROM poses WHERE keyframe = 3"), "pose is missing"),
        (sql("DELETE FROM notes WHERE name = 'tracking'"), "the note tracking is missing"),
        (sql("UPDATE notes SET json = '{\"cam' WHERE name = 'rig'"), "the note rig"),
        (sql("UPDATE notes SET json = printf('%.*c', 99999, '[') WHERE name = 'rig'"), "the note rig"),
        (noted("rig", ".camera.pinhole.width", 2_000_000_000), r"\$.camera.pinhole.width"),
        (sql("UPDATE notes SET json = '\"AAAA\"' WHERE name = 'mask'"), "the note mask"),
        (sql("UPDATE poses SET segment = 2000000000 WHERE keyframe = 3"), "poses cannot be read"),
        (sql("UPDATE poses SET map_from_camera = zeroblob(56) WHERE keyframe = 3"), "no rotation"),
    ],
)
def test_every_command_refuses_it_in_one_sentence(spoil, words, tmp_path, capsys):
    spoil(copy_of("finished", tmp_path / "scan") / "scan.db")
    commands = "finish", "render", "export", "refine", "view", "resume"
    assert all(re.search(words, said) for said in refusals(tmp_path / "scan", capsys, commands))


@pytest.mark.parametrize(
    ("spoil", "commands"),
    [
        (sql("UPDATE submaps SET surfels = substr(surfels, 2)"), ("render", "export", "view")),
        (sql("UPDATE submaps SET surfels = CAST(x'ffffffff' || substr(surfels, 5) AS BLOB)"), ("render",)),
        (sql("UPDATE submaps SET surfels = CAST(x'20bcbe4c' || substr(surfels, 5) AS BLOB)"), ("export",)),
        (sql("UPDATE keyframes SET stamp_ns = stamp_ns - 5000000000 WHERE keyframe = 5"), ("finish",)),
        (sql("UPDATE legs SET imu = x'' WHERE keyframe = 5"), ("finish",)),
        (sql("UPDATE legs SET imu = substr(imu, 2) WHERE keyframe = 5"), ("finish",)),
        (sql("UPDATE keyframes SET observations = zeroblob(96)"), ("finish",)),  # a kernel would overrun
        (sql("UPDATE keyframes SET observations = 'text'"), ("finish", "export", "resume")),
        (sql(f"UPDATE keyframes SET photo = x'{GIANT_PNG.hex()}'"), ("finish", "render", "refine")),
        (sql("UPDATE keyframes SET depth = photo"), ("finish",)),
        (noted("tracking", ".first_keyframe", 5), ("finish", "resume")),
        (noted("final", ".report.warnings", 5), ("render", "export", "refine", "view")),
        (noted("tapes", "[0].keyframes", "[-1, 0]"), ("export", "view")),
        (noted("points", '."=1+1"', "[0, [0, 0, 0]]"), ("view",)),
        (noted("settings.depth", ".max_pixels", 10**11), ("refine",)),
    ],
)
def test_a_damaged_part_is_refused_by_the_commands_that_need_it(spoil, commands, tmp_path, capsys):
    spoil(copy_of("finished", tmp_path / "scan") / "scan.db")
    assert all("is damaged" in said for said in refusals(tmp_path / "scan", capsys, commands))


@pytest.mark.parametrize("count", [14, 16])
def test_a_copy_whose_notes_tell_of_a_flight_that_it_lacks_is_finished(count, tmp_path):
    """As on a laptop whose link fell behind."""
    tables = "keyframes", "legs", "poses", "submaps"
    cut = sql("".join(f"DELETE FROM {table} WHERE keyframe >= {count};" for table in tables))
    cut(copy_of("unfinished", tmp_path) / "scan.db")
    noted("fusion", ".newest", count - 1)(tmp_path / "scan.db")
    cairn("finish", tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    assert [flight["keyframes"] for flight in report["flights"]] == [count]


def test_overwritten_bytes_are_read_or_refused(tmp_path):
    path, rng, refused = copy_of("finished", tmp_path) / "scan.db", np.random.default_rng(0), 0
    whole = path.read_bytes()
    for _ in range(60):
        spoilt, start = bytearray(whole), 4096 * rng.integers(len(whole) // 4096) + rng.choice([0, 8, 3500])
        spoilt[start : start + 500] = rng.bytes(500)
        path.write_bytes(spoilt)
        try:
            with Scan(tmp_path) as scan:
                assert len([*map(scan.keyframe, range(scan.keyframe_count()))]) == len([*scan.legs()]) > 10
                assert all(np.isfinite(s.surfels["position_m"]).all() for s in scan.submaps("final"))
        except InputError:
            refused += 1
    assert 10 < refused < 60


def test_no_file_that_a_scan_names_or_links_to_is_touched(tmp_path, capsys):
    folder, mine = copy_of("finished", tmp_path / "scan"), tmp_path / "mine"
    (mine / "landed").mkdir(parents=True)
    files = [mine / name for name in ("model.onnx", "mask.png", "surfels.ply", "landed/surfels.ply")]
    for file in files:
        file.write_text("mine")
    with Scan(folder) as scan:
        scan.set_note("settings.depth", scan.note("settings.depth") | {"model": str(files[0])})
        scan.set_note("settings.tracking", {"mask": str(files[1])})
    for name in ("surfels.ply", ".partial-surfels.ply"):
        (folder / name).symlink_to(files[2])
    (folder / "report.json").write_text('{"warnings": 5}')
    cairn("refine", folder)  # either file would be refused if it were read
    cairn("export", folder, "--out", tmp_path / "show")
    (folder / "segments").mkdir()
    (folder / "segments/1").symlink_to(mine)
    assert "is a link" in refusals(folder, capsys, ["finish"])[0]
    assert [file.read_text() for file in files] == ["mine"] * 4


def test_a_journal_that_names_a_file_cannot_have_it_deleted(tmp_path, capsys):
    folder, mine = copy_of("finished", tmp_path / "scan"), tmp_path / "mine-mj0123459AB"
    mine.write_text("mine")
    magic, name, pages = (
        bytes.fromhex("d9d505f920a163d7"),
        bytes(mine),
        (folder / "scan.db").stat().st_size // 4096,
    )
    header = (magic + struct.pack(">5I", 0, 0, pages, 512, 4096)).ljust(512, b"\0")
    pointer = struct.pack(">I", 2**18 + 1) + name + struct.pack(">2I", len(name), sum(name)) + magic
    (folder / "scan.db-journal").write_bytes(header + pointer)
    said = main(["finish", str(folder)]), capsys.readouterr().err
    assert mine.exists() and said[0] == 2 and "scan.db-journal" in said[1]


def test_a_scans_text_stays_text_on_the_terminal_and_in_every_file(tmp_path, capsys):
    folder, out = copy_of("finished", tmp_path / f"{HOSTILE}\udcff"), tmp_path / "a show 5%?#"
    with Scan(folder) as scan:
        scan.set_note("tracking", scan.note("tracking") | {"warnings": [f"{HOSTILE}\udcff"]})
    cairn("finish", folder)
    cairn("export", folder, "--out", out)
    assert main(["render", str(folder / "none"), "--out", "a.png"]) == 2
    said = capsys.readouterr()
    assert all("&\\x1b[2J" in text and not CONTROL.search(text) for text in said)

    assert f"{HOSTILE}\udcff" in json.loads((out / "export.json").read_text())["warnings"]
    assert "<img src=x" not in (out / "report.html").read_text()
    drawings = [ElementTree.parse(path) for path in out.rglob("*.svg")]
    assert drawings and not any("img" in element.tag for svg in drawings for element in svg.iter())
    for path in filter(Path.is_file, out.rglob("*")):
        assert path.suffix in (".json", ".html", ".svg") or b"onerror" not in path.read_bytes(), path
    assert all(len(trimesh.load(out / name).vertices) > 100 for name in ("mesh.obj", "points.ply"))


def test_a_bags_text_stays_text_on_the_terminal(tmp_path, capsys):
    with Writer(tmp_path / "bag", version=9) as writer:
        store = get_typestore(Stores.ROS2_JAZZY)
        topic = writer.add_connection("/\x1b[2J", "std_msgs/msg/Empty", typestore=store)
        writer.write(topic, 1, b"\0\1\0\0\0")
    assert main(["map", str(tmp_path / "bag"), "--out", str(tmp_path), "--set=depth.model=none"]) == 2
    assert "/\\x1b[2J" in capsys.readouterr().err


ON_THE_CARD = """
from pathlib import Path
from cairn_bringup.cli import main
from cairn_bringup.page.finished import Finished
from cairn_core.scan import Scan
for name in ("finished", "unfinished"):
    assert Finished(Path("card", name)).routes()
    assert main(["export", f"card/{name}", "--out", name]) == 0
assert main(["render", "card/finished", "--out", "front.png"]) == 0
assert main(["finish", "card/unfinished"]) == main(["refine", "card/finished"]) == 2
for name in ("cut", "copied"):
    with Scan(Path("card", name)) as scan:
        assert scan.note("runs") == 77
"""


def test_a_scan_on_read_only_media_is_viewed_rendered_and_exported(tmp_path):
    mount = ["unshare", "-rm", "sh", "-c", 'mount --bind -o ro card card && exec "$@"', "sh"]
    for name in ("finished", "unfinished"):
        copy_of(name, tmp_path / "card" / name)
    if subprocess.run([*mount, "true"], cwd=tmp_path, check=False).returncode:
        pytest.skip("no mount namespace to make a folder read-only in")
    with Scan(copy_of("finished", tmp_path / "flying")) as scan:  # its last write is only in the log
        scan.set_note("runs", 77)
        shutil.copytree(scan.folder, tmp_path / "card/cut")
        shutil.copytree(scan.folder, tmp_path / "card/copied", ignore=shutil.ignore_patterns("*-shm"))
    ran = subprocess.run(
        [*mount, sys.executable, "-c", ON_THE_CARD], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (ran.returncode, ran.stderr.count("Copy the folder")) == (0, 2), ran.stderr
    assert json.loads((tmp_path / "unfinished/export.json").read_text())["scan"]["name"] == "unfinished"
