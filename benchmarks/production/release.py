"""What does not take the fast path, beside release 0.1.0 from git's history."""

import io
import subprocess
import tarfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.production.site import Caller, Site, interleaved, milliseconds

COMMIT = "357777b"


def beside_the_release(folder: Path, url: str, database: psycopg.Connection[Any]) -> dict[str, float]:
    archive = subprocess.run(["git", "archive", COMMIT], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / "source", filter="data")
    jobs = {}
    with ExitStack() as stack:
        for name, path in [("now", ""), ("release", str(folder / "source"))]:
            for is_embedded in (True, False):
                site = stack.enter_context(Site(folder / f"{name}-{is_embedded}", redis=not is_embedded))
                site.env["PYTHONPATH"] = path
                if not is_embedded:
                    database.execute(f"CREATE DATABASE {name}")
                    site.env["DATABASE_URL"] = f"{url.rpartition('/')[0]}/{name}"
                site.populate()
                site.start("serve", "--no-beat", worker=False)
                asked = ("search", "allow") if is_embedded else ("pay", "wait")
                jobs[f"{'embedded' if is_embedded else 'held'}_{name}"] = _decision(site, *asked)
        return interleaved(400, **jobs)


def _decision(site: Site, tool: str, expect: str) -> Callable[[], float]:
    agent = Caller(site.port, site.key)

    def job() -> float:
        run = agent.start()
        return milliseconds(lambda: agent.ask(run, tool, expect, to="ana@example.com"))

    return job
