"""`make lint-migrations`: would a migration that no release has yet stall a large, live PostgreSQL?

The released ones are those that the dumps in this folder have applied. Squawk reads the SQL of the others.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import django
from django.db import connection
from django.db.migrations import RunPython
from django.db.migrations.executor import MigrationExecutor

from tests.servers import Installation

# Squawk's rules about a column's type, about time-outs, and about changes that are quick and lose no data.
NOT_OUR_CONCERN = (
    "prefer-bigint-over-int",
    "prefer-bigint-over-smallint",
    "prefer-text-field",
    "require-lock-timeout",
    "require-statement-timeout",
    "ban-drop-constraint",
    "ban-drop-index",
    "ban-drop-not-null",
    "ban-set-default",
)
# What Squawk lets by.
OWN_RULES = {
    "column-with-check": (
        r"ALTER TABLE .* ADD COLUMN .* CHECK \(",
        "It reads every row while the table is locked.",
    ),
    "all-rows-at-once": (r"(?i)\s*(UPDATE|DELETE FROM) ", "Change rows in batches, with RunPython."),
}
_APPLIED = re.compile(r"""^INSERT INTO "django_migrations" VALUES\(\d+,'(\w+)','(\w+)'""", re.M)
_TABLE = re.compile(r'(?:ALTER TABLE|INDEX .*? ON) "(\w+)"')


def released():
    return {
        key for dump in Path(__file__).parent.glob("*/*.sql") for key in _APPLIED.findall(dump.read_text())
    }


def problems(migration, statements, old_tables):
    """Yield a rule's name, its message and the SQL, for each finding that the migration has no reason for."""
    lines = "\n".join(statements).splitlines()
    if migration.atomic:
        lines = ["BEGIN;", *lines, "COMMIT;"]
    reasons = getattr(migration, "safe_because", {})
    for rule, message, line in [*_by_squawk(lines), *_by_own_rules(migration, lines)]:
        table = _TABLE.search(line)
        # A table that no release has is empty, but a migration must still survive being cut short.
        is_harmless = table and table[1] not in old_tables and rule != "prefer-robust-stmts"
        if not (is_harmless or reasons.get(rule)):
            yield rule, message, line


def _by_squawk(lines):
    command = [Path(sys.executable).with_name("squawk"), "--reporter=json", "--pg-version=15.0"]
    command.append(f"--exclude={','.join(NOT_OUR_CONCERN)}")
    done = subprocess.run(command, input="\n".join(lines), stdout=subprocess.PIPE, text=True)
    for finding in json.loads(done.stdout):
        yield finding["rule_name"], finding["message"], lines[finding["line"]]


def _by_own_rules(migration, lines):
    for rule, (pattern, message) in OWN_RULES.items():
        for line in lines:
            if re.match(pattern, line):
                yield rule, message, line
    for operation in migration.operations:
        if isinstance(operation, RunPython) and (migration.atomic or operation.atomic):
            message = "Its locks last until the last row. Set atomic = False, and change rows in batches."
            yield "data-in-one-transaction", message, f"RunPython({operation.code.__name__})"


def lint():
    """Migrate an empty database as an upgrade would, and return how many problems there were."""
    MigrationExecutor(connection).migrate(_last_released())
    old_tables = set(connection.introspection.table_names())
    executor = MigrationExecutor(connection)
    plan = executor.migration_plan(executor.loader.graph.leaf_nodes())
    count = 0
    for migration, _ in plan:
        statements = executor.loader.collect_sql([(migration, False)])
        for rule, message, line in problems(migration, statements, old_tables):
            print(f"{migration}: {rule}: {message}\n    {line}")
            count += 1
        # Django writes some SQL from what it finds in the tables, so the next one needs this one applied.
        MigrationExecutor(connection).migrate([(migration.app_label, migration.name)])
    print(f"New migrations: {len(plan)}. Problems: {count}.")
    return count


def _last_released():
    return list(dict(sorted(released())).items())


def main():
    if not os.environ.get("DATABASE_URL"):
        sys.exit("Set DATABASE_URL to a PostgreSQL server on which you may create a database.")
    with TemporaryDirectory() as folder, Installation(folder, redis=False) as site:
        server = os.environ["DATABASE_URL"]
        os.environ.update(site.env, DJANGO_SETTINGS_MODULE="visto.settings")
        django.setup()
        # The installation drops its database through this address.
        os.environ["DATABASE_URL"] = server
        count = lint()
    if count:
        sys.exit('See "Migrations" in docs/development.md.')


if __name__ == "__main__":
    main()
