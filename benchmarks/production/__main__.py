import io
import os
import resource
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.production import (
    gateway,
    history,
    latency,
    neighbours,
    ordinary,
    profiles,
    release,
    report,
    scale,
)
from benchmarks.production.site import Site
from tests.postgres import Postgres

# The server inherits this, and needs a descriptor for each waiting client.
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
signal.signal(signal.SIGTERM, signal.default_int_handler)
os.environ.pop("DATABASE_URL", None)
measured: set[str] = set()


def measure(job: Callable[..., Any], *arguments: Any) -> None:
    """With names on the command line, only those."""
    if job.__name__ in sys.argv[1:] or not sys.argv[1:]:
        print(*getattr(report, job.__name__)(job(*arguments)), sep="\n", file=sys.__stdout__, flush=True)
        measured.add(job.__name__)
    if measured and measured == set(sys.argv[1:]):
        sys.exit()


with (
    redirect_stdout(io.StringIO()),
    Postgres() as postgres,
    tempfile.TemporaryDirectory() as folder,
    Site(folder, redis=True) as site,
    psycopg.connect(postgres.url, autocommit=True) as database,
):
    site.env["DATABASE_URL"] = postgres.url
    site.populate()
    site.start("serve", "--no-beat", worker=False)
    measure(ordinary.ordinary_calls, site, postgres.url)
    measure(profiles.profiles, site, database)
    measure(scale.waiting_clients, site, database)
    measure(latency.beside_peers, site, postgres.url)
    measure(gateway.held_at_the_gateway, site)
    measure(release.beside_the_release, Path(folder, "release"), postgres.url, database)
    for job in (history.after_and_once, history.conditions, history.inbox):
        measure(job, site)
    measure(neighbours.hosted_memory, Path(folder, "hosted"))
    site.kill()
    site.start()
    measure(neighbours.idle_sessions, site)
    measure(neighbours.quiet_agent, site)
    site.kill()
    site.start("serve", "--workers", 2)
    measure(scale.paused_runs, site, database)
    measure(latency.throughput, site, postgres.url)
    measure(scale.long_log, site, database)
