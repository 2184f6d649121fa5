"""Time the audit page, export and verification on a long synthetic log: audit_log.py [ENTRIES]."""

# Models can be imported only once the scratch directory is set.
# ruff: noqa: PLC0415
import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import django

QUERIES = (
    *("", "before=5000", "search=nowhere", "until=2025-01-02", "since=2025-01-02", "agent=bot1&tool=tool2"),
    *(f"kind={kind}" for kind in ("refusals", "holds", "decisions", "access", "observed")),
)


def fill(count: int) -> None:
    """Holds and their approvals, with a refusal in every 10,000 entries."""
    from django.db import connection, transaction

    from audit import canonical, chain
    from audit.models import Head

    previous, first = chain.GENESIS, datetime(2025, 1, 1, tzinfo=UTC)
    sql = f"INSERT INTO audit_entry ({', '.join(chain.Link._fields)}) VALUES ({', '.join(['%s'] * 14)})"
    payload, salt = canonical.dumps({"arguments": {"to": "ana@example.com", "body": "señal " * 40}}), "0" * 32
    digest = chain.payload_digest(salt, payload)
    with transaction.atomic(), connection.cursor() as cursor:
        for n in range(1, count + 1):
            at = first + timedelta(seconds=n)
            code = "approval_required" if n % 2 == 0 else "rule" if n % 10_000 == 1 else ""
            action = "policy.violation" if code else "approval.approved"
            about = (f"bot{n // 10 % 5}", f"{n // 10:036}", f"{n // 2:036}", f"tool{n // 2 % 7}", code)
            link = chain.Link(
                n, chain.timestamp(at), action, "agent:bot", *about, digest, previous, "", salt, payload
            )
            previous = link.own_hash()
            cursor.execute(sql, link._replace(at=f"{at:%Y-%m-%d %H:%M:%S}", hash=previous))
        Head.objects.create(pk=1, sequence=count, hash=previous)


def time_pages() -> None:
    from django.test import Client

    from visto.accounts import people

    client = Client(headers={"Host": "localhost"})
    client.force_login(people.add("reader", "auditor", by="benchmark"))
    client.get("/admin/audit/")
    for query in QUERIES:
        start = time.perf_counter()
        status = client.get(f"/admin/audit/?{query}").status_code
        print(f"page ?{query}: {status}, {1000 * (time.perf_counter() - start):.0f} ms", flush=True)


def time_command(count: int, output: Path, *arguments: str) -> None:
    start = time.perf_counter()
    with output.open("w") as file:
        process = subprocess.Popen(
            [Path(sys.executable).with_name("visto"), "audit", *arguments], stdout=file
        )
        _, status, used = os.wait4(process.pid, 0)
    wall, cpu = time.perf_counter() - start, used.ru_utime + used.ru_stime
    rates = f"{count / wall:,.0f} entries/s, {count / cpu:,.0f} per CPU second"
    print(f"{' '.join(arguments[:3])}: exit {status}, {rates}, {used.ru_maxrss // 1024} MiB", flush=True)


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        os.environ.update(VISTO_DATA_DIR=name, DATABASE_URL="", DJANGO_SETTINGS_MODULE="visto.settings")
        django.setup()
        from visto.management.base import migrate

        migrate()
        fill(count)
        time_pages()
        export, said = Path(name, "export"), Path(name, "said")
        time_command(count, export, "export", "--format", "jsonl")
        time_command(count, said, "verify", "--file", str(export))
        time_command(count, said, "verify")
        time_command(count, export, "export", "--format", "csv")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
