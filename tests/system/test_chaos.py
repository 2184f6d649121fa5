"""The short form of `make chaos`."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.skipif(not os.environ.get("REDIS_URL"), reason="needs PostgreSQL and Redis")
def test_faults_break_no_promise():
    command = [sys.executable, "-m", "tests.chaos", "--calls", "40", "--faults", "7"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "\n0 broken promises" in done.stdout
