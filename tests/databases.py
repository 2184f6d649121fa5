"""Databases for tests. Each is a copy of one that is migrated once, and kept for every run and checkout.

`python -m tests.databases FOLDER` puts a SQLite one in that data directory, for the client's tests.
"""

import getpass
import hashlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
from filelock import FileLock

ROOT = Path(__file__).parents[1]
KEPT = Path(tempfile.gettempdir()) / f"visto-migrated-{getpass.getuser()}"
FILE = "visto.sqlite3"
_PACKAGES = ("agents", "approvals", "audit", "policies", "visto", "visto_core")
_LIBRARIES = ("django", "django-allauth", "django-axes")
# A file with one of these words chooses the apps, defines an operation, or says where triggers go.
_TELLING = (b"INSTALLED_APPS", b"database_forwards", b"post_migrate", b"append_only")
_NOT_INHERITED = (
    "DJANGO_SETTINGS_MODULE",
    "DATABASE_URL",
    "REDIS_URL",
    "EMAIL_URL",
    "PYTHON",
    "VISTO_",
    "OTEL_",
)


def plain_environment():
    """This process's variables, without those that configure Visto or Python."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}


def digest(root=ROOT):
    """A name for everything that decides what a newly migrated database holds."""
    found = hashlib.sha256(repr([sqlite3.sqlite_version, *map(version, _LIBRARIES)]).encode())
    for file in sorted(file for package in _PACKAGES for file in (root / package).rglob("*.py")):
        text = file.read_bytes()
        if file.parent.name == "migrations" or any(word in text for word in _TELLING):
            found.update(repr((str(file.relative_to(root)), text)).encode())
    return found.hexdigest()[:16]


def on_postgres(statement, *values):
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.description and cursor.fetchall()


def create(template="template0"):
    """Make a PostgreSQL database, and return its name."""
    name = f"visto_{uuid.uuid4().hex}"
    on_postgres(f"CREATE DATABASE {name} TEMPLATE {template}")
    return name


def drop(name):
    on_postgres(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


def url_of(name):
    return urlsplit(os.environ["DATABASE_URL"])._replace(path=f"/{name}").geturl()


def migrated_folder():
    """A data directory with a migrated SQLite database, to copy and never to open."""
    folder = KEPT / digest()
    with _lock(folder.name):
        if not (folder / FILE).exists():
            with tempfile.TemporaryDirectory(dir=KEPT) as scratch:
                _migrate(scratch, folder.name)
                made = Path(scratch, FILE)
                with closing(sqlite3.connect(made)) as database:
                    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                folder.mkdir(exist_ok=True)
                made.rename(folder / FILE)
    return folder


def migrated_template():
    """The name of a migrated PostgreSQL database, which can be copied but not opened."""
    [(role,)] = on_postgres("SELECT current_user::regrole::oid")
    name = f"visto_migrated_{digest()}_{role}"
    with _lock(name):
        if not on_postgres("SELECT 1 FROM pg_database WHERE datname = %s", name):
            made = create()
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    _migrate(scratch, name, DATABASE_URL=url_of(made))
                on_postgres(f"ALTER DATABASE {made} ALLOW_CONNECTIONS false")
                # Named last, so that nobody finds one that was cut short.
                on_postgres(f"ALTER DATABASE {made} RENAME TO {name}")
            finally:
                drop(made)
    return name


def _lock(name):
    KEPT.mkdir(mode=0o700, exist_ok=True)
    return FileLock(KEPT / f"{name}.lock")


def _migrate(data_dir, name, **variables):
    command = [sys.executable, ROOT / "manage.py", "migrate", "--verbosity", "0", "--skip-checks"]
    subprocess.run(command, env=plain_environment() | {"VISTO_DATA_DIR": data_dir, **variables}, check=True)
    # Every checkout will trust it by its name.
    if digest() not in name:
        raise RuntimeError("The migrations changed while they were being applied. Run the tests again.")


if __name__ == "__main__":
    shutil.copy(migrated_folder() / FILE, sys.argv[1])
