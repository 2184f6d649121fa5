"""Loads a release's SQLite dump into an installation, with the schema that the release had."""

import json
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import psycopg

from tests.system.test_backups import sql

HERE = Path(__file__).parent
# The credentials, the MCP session, the upstream and the proposals of 0.2.0/in-use.sql.
IN_USE = json.loads((HERE / "0.2.0/in-use.json").read_text())
_MADE_BY_MIGRATING = ("auth_", "django_content_type", "django_migrations", "sqlite_")
_TIME = re.compile(r"'(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?)'")
_MIGRATE = """
import json, sys
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
MigrationExecutor(connection).migrate([tuple(each) for each in json.load(sys.stdin)])
"""


def load(site, dump):
    """Return each table's columns. On PostgreSQL, the release's migrations make the tables."""
    site.env["VISTO_SECRET_KEY"] = "sample"
    with closing(sqlite3.connect(":memory:" if site.database else site.data_dir / "visto.sqlite3")) as source:
        source.executescript(dump)
        tables = [
            name
            for (name,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            if not name.startswith(_MADE_BY_MIGRATING)
        ]
        columns = {
            table: [row[1] for row in source.execute(f"PRAGMA table_info({table})")] for table in tables
        }
        if site.database:
            last = source.execute("SELECT app, max(name) FROM django_migrations GROUP BY app").fetchall()
            site.cli("shell", "--no-imports", "-c", _MIGRATE, stdin=json.dumps(last))
            _copy(source, site, columns)
    return columns


def load_in_use(site):
    """Load 0.2.0/in-use.sql as if it had just been stopped, so that no deadline has passed."""
    elapsed = datetime.now(UTC) - datetime.fromisoformat(IN_USE["made_at"])
    lines = []
    for line in (HERE / "0.2.0/in-use.sql").read_text().splitlines():
        # An audit entry's hash covers its time.
        if not line.startswith('INSERT INTO "audit_'):
            line = _TIME.sub(lambda time: f"'{datetime.fromisoformat(time[1]) + elapsed}'", line)
        lines.append(line)
    return load(site, "\n".join(lines))


def contents(site, columns):
    return {
        table: sql(site, f"SELECT {_quoted(names)} FROM {table} ORDER BY 1")
        for table, names in columns.items()
    }


def _copy(source, site, columns):
    with psycopg.connect(site.env["DATABASE_URL"], options="-c timezone=UTC") as target:
        for table, names in columns.items():
            with target.cursor().copy(f"COPY {table} ({_quoted(names)}) FROM STDIN") as copy:
                for row in source.execute(f"SELECT {_quoted(names)} FROM {table}"):
                    copy.write_row(row)
        target.execute("SELECT setval(oid, 1000) FROM pg_class WHERE relkind = 'S'")


def _quoted(names):
    return ", ".join(f'"{name}"' for name in names)
