"""One archive with the database and the generated keys."""

import os
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings
from django.db import connection

from visto import datadir

_KEYS = ("secret-key", "signing-key.pem")


class BackupError(Exception):
    pass


def write(path: Path) -> None:
    """A snapshot of one moment, so it is safe beside a running server."""
    with TemporaryDirectory(dir=settings.DATA_DIR) as scratch:
        dump = Path(scratch, f"database.{connection.vendor}")
        if connection.vendor == "sqlite":
            with connection.cursor() as cursor:
                cursor.execute("VACUUM INTO %s", [str(dump)])
        else:
            _postgres("pg_dump", "--format=custom", "--no-owner", "--no-privileges", f"--file={dump}")
        path.touch(mode=0o600, exist_ok=False)
        try:
            with tarfile.open(path, "w:gz", compresslevel=1) as archive:
                for file in [dump, *(settings.DATA_DIR / name for name in _KEYS)]:
                    if file.exists():
                        archive.add(file, file.name)
        except BaseException:
            path.unlink()
            raise


def restore(path: Path) -> None:
    if connection.introspection.table_names():
        raise BackupError("The database is not empty. Restore into a new one, or a new data directory.")
    with TemporaryDirectory(dir=settings.DATA_DIR) as scratch:
        dump = Path(scratch, f"database.{connection.vendor}")
        _unpack(path, Path(scratch), [dump.name, *_KEYS])
        if not dump.exists():
            raise BackupError(f"This is not a backup of a {connection.display_name} installation.")
        if connection.vendor == "sqlite":
            with closing(sqlite3.connect(dump)) as source:
                source.backup(connection.connection)
        else:
            name = connection.settings_dict["NAME"]
            _postgres(
                "pg_restore",
                "--single-transaction",
                "--no-owner",
                "--no-privileges",
                f"--dbname={name}",
                str(dump),
            )
        for key in (Path(scratch, name) for name in _KEYS):
            if key.exists():
                datadir.write_private(settings.DATA_DIR / key.name, key.read_text())


def _unpack(path: Path, folder: Path, names: list[str]) -> None:
    """Only these names, and only as plain files."""
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.name in names and member.isfile() and (source := archive.extractfile(member)):
                    with (folder / member.name).open("wb") as target:
                        shutil.copyfileobj(source, target)
    except (tarfile.TarError, EOFError):
        raise BackupError("The file is not a whole backup, as `visto backup` writes it.") from None


def _postgres(*command: str) -> None:
    database = connection.settings_dict
    given = {
        "HOST": "PGHOST",
        "PORT": "PGPORT",
        "USER": "PGUSER",
        "PASSWORD": "PGPASSWORD",
        "NAME": "PGDATABASE",
    }
    environment = {variable: str(database[key]) for key, variable in given.items() if database[key]}
    environment |= {
        f"PG{key.upper()}": value for key, value in database["OPTIONS"].items() if key.startswith("ssl")
    }
    done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True)
    if done.returncode:
        raise BackupError(done.stderr.strip())
