"""`scan.db` as a file: its tables, and opening one that may be anybody's. See docs/formats.md."""

import os
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from cairn_core.errors import InputError
from cairn_core.files import make_folder

FILE_NAME = "scan.db"
FORMAT_VERSION = 1  # released: whatever changes a table, a blob or a note needs a new one, and a migration
_APPLICATION_ID = int.from_bytes(b"CRN0")
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")

_TABLES = (
    "notes (name TEXT PRIMARY KEY, json TEXT NOT NULL)",
    "keyframes (keyframe INTEGER PRIMARY KEY, scan INTEGER, segment INTEGER, stamp_ns INTEGER,"
    " observations BLOB, photo BLOB, depth BLOB)",
    "legs (keyframe INTEGER PRIMARY KEY, frames BLOB, imu BLOB, gnss BLOB, pressure BLOB, motion BLOB,"
    " time_offset_s REAL, at_rest INTEGER)",
    "poses (edition TEXT, keyframe INTEGER, segment INTEGER, map_from_camera BLOB,"
    " PRIMARY KEY (edition, keyframe))",
    "submaps (edition TEXT, keyframe INTEGER, scan INTEGER, segment INTEGER, surfels BLOB,"
    " PRIMARY KEY (edition, keyframe))",
    "depths (kind TEXT, keyframe INTEGER, packed BLOB, PRIMARY KEY (kind, keyframe))",
)

# One statement, so that it sees one moment of a scan that is being flown.
_WHAT_IS_MISSING = """
WITH flown (count) AS (SELECT count(*) FROM keyframes)
SELECT CASE
  WHEN count != (SELECT count(*) FROM keyframes WHERE keyframe BETWEEN 0 AND count - 1) THEN 'a keyframe'
  WHEN count != (SELECT count(*) FROM legs WHERE keyframe BETWEEN 0 AND count - 1) THEN 'a leg'
  WHEN count != (SELECT count(*) FROM poses JOIN keyframes USING (keyframe) WHERE edition = 'landed')
    THEN 'a landed pose'
  WHEN count != (SELECT count(*) FROM poses JOIN keyframes USING (keyframe) WHERE edition = 'final')
    AND (SELECT json FROM notes WHERE name = 'final') != 'null' THEN 'a final pose'
  WHEN (SELECT count(*) FROM submaps WHERE keyframe >= count) THEN 'the keyframe of a submap'
  WHEN count AND NOT (SELECT count(*) FROM notes WHERE name = 'rig') THEN 'the note rig'
  WHEN count AND NOT (SELECT count(*) FROM notes WHERE name = 'tracking') THEN 'the note tracking'
END FROM flown
"""


def holds_scan(folder: Path) -> bool:
    """False also if power or space failed before a first keyframe was stored. Any doubt counts as a scan."""
    if not (path := folder / FILE_NAME).exists():
        return False
    try:
        with closing(_connect(path)) as db:
            if _is_blank(db):
                return False
            _check(db, path)
            return bool(db.execute("SELECT 1 FROM keyframes LIMIT 1").fetchone())
    except (sqlite3.DatabaseError, UnicodeError, InputError):
        return True


def check_free(folder: Path, option: str, overwrite: bool | None = None) -> None:
    """Refuse a folder for a new scan before any work is done. `overwrite` is None where it is not offered."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.access(path, os.F_OK))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(
            f"Cannot write to {folder}: {existing} is no writable folder. Choose another with {option}."
        )
    if holds_scan(folder) and not overwrite:
        otherwise = "" if overwrite is None else ", or add --overwrite"
        raise InputError(f"{folder} already holds a scan. Choose another folder with {option}{otherwise}.")


def is_read_only(folder: Path) -> bool:
    path = folder / FILE_NAME
    return os.access(path, os.F_OK) and not (os.access(path, os.W_OK) and os.access(folder, os.W_OK))


def check_writable(folder: Path) -> None:
    if is_read_only(folder):
        raise InputError(f"Cannot write to the scan in {folder}. Copy the folder to where you may write.")


def open_database(folder: Path, create: bool) -> sqlite3.Connection:
    """With `create`, it makes an empty scan if there is none."""
    path = folder / FILE_NAME
    try:
        if create:
            make_folder(folder)
        elif not path.is_file():
            raise InputError(f"There is no {FILE_NAME} in {folder}. Name the folder that a flight wrote to.")
        with ExitStack() as refused:
            db = refused.enter_context(closing(_connect(path)))
            if create and _is_blank(db):
                _make_tables(db)
            _check(db, path)
            if create:  # readers and the other writer then carry on during a commit
                db.execute("PRAGMA journal_mode = WAL")
            refused.pop_all()
            return db
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check its permissions.") from error
    except UnicodeError as error:  # SQLite's complaint quotes the tables' names
        raise damaged(path, "its list of tables is garbled") from error
    except sqlite3.DatabaseError as error:
        raise unusable(path, error) from error


def damaged(path: Path, how: str) -> InputError:
    return InputError(
        f"{path} is damaged: {how}. Copy it again from where it was flown, with any {FILE_NAME}-wal, "
        "or map its recording again."
    )


def unusable(path: Path, error: sqlite3.DatabaseError) -> InputError:
    name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")  # it has none for text that is no UTF-8
    if name == "SQLITE_NOTADB":
        return _foreign(path)
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_ERROR", "SQLITE_CONSTRAINT")):
        return damaged(path, f"it is cut short or overwritten ({str(error)[:80]})")
    return InputError(f"Cannot use {path}: {error}. Check its permissions, and the disk's free space.")


def _connect(path: Path) -> sqlite3.Connection:
    _check_journal(Path(f"{path.resolve()}-journal"))
    # WAL mode writes an index beside the file even to read it, which read-only media do not allow.
    options, private_index = "", False
    if is_read_only(path.parent):
        log, index = (Path(f"{path}-{ending}").exists() for ending in ("wal", "shm"))
        private_index = log and not index
        options = "mode=ro&vfs=unix-none" if private_index else "mode=ro" if log else "immutable=1"
    db = sqlite3.connect(f"{path.absolute().as_uri()}?{options}", timeout=30, uri=True)
    if private_index:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps it in memory
    db.execute("PRAGMA trusted_schema = OFF")
    db.execute("PRAGMA cell_size_check = ON")
    db.execute("PRAGMA synchronous = FULL")  # some builds would leave a commit to the page cache
    db.execute(f"PRAGMA journal_size_limit = {16 << 20}")  # or the log keeps the size of its worst moment
    return db


def _check_journal(journal: Path) -> None:
    """One that ends with the magic number names another file, which SQLite would delete as it rolls back."""
    with suppress(OSError), journal.open("rb") as file:  # there is one only for a moment, at a scan's birth
        file.seek(-len(_JOURNAL_MAGIC), os.SEEK_END)
        if file.read(len(_JOURNAL_MAGIC)) == _JOURNAL_MAGIC:
            raise InputError(f"{journal} is not Cairn's, and could delete other files. Remove it.")


def _is_blank(db: sqlite3.Connection) -> bool:
    return not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]


def _make_tables(db: sqlite3.Connection) -> None:
    tables = "".join(f"CREATE TABLE IF NOT EXISTS {table};" for table in _TABLES)
    marks = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
    db.executescript(f"BEGIN IMMEDIATE; {marks} {tables} COMMIT;")


def _check(db: sqlite3.Connection, path: Path) -> None:
    if _is_blank(db):
        raise InputError(f"{path} is empty: its flight ended before anything was stored. Fly again.")
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise _foreign(path)
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}; this Cairn reads {FORMAT_VERSION}. Update Cairn.")
    # A view, a trigger, an index or a generated column would be somebody's SQL, run on our queries.
    query = "SELECT sql FROM sqlite_master WHERE sql NOT NULL AND sql NOT GLOB 'CREATE TABLE sqlite_stat?(*'"
    found = {"".join(str(sql).split()) for (sql,) in db.execute(query)}
    if version < 1 or found != {"".join(f"CREATE TABLE {table}".split()) for table in _TABLES}:
        raise damaged(path, "its tables are not those that Cairn writes")
    if missing := db.execute(_WHAT_IS_MISSING).fetchone()[0]:
        raise damaged(path, f"{missing} is missing")


def _foreign(path: Path) -> InputError:
    return InputError(f"{path} is not a Cairn scan. Name the folder that a flight wrote to.")
