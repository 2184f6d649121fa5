"""The short form of `make chaos`."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


def test_faults_break_no_promise():
    """On its own PostgreSQL and Redis when the suite has them, and otherwise on the embedded set-up."""
    options = ["--faults", "6"] if os.environ.get("REDIS_URL") else ["--embedded", "--faults", "3"]
    done = subprocess.run(
        [sys.executable, "-m", "tests.chaos", "--calls", "40", *options], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "\n0 broken promises" in done.stdout
