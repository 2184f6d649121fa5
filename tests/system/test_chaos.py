"""The short form of `make chaos`."""

import os
import subprocess
import sys

import pytest

from tests.chaos.checks import as_expected


@pytest.mark.parametrize(
    ("without", "problems", "passes"),
    [
        (None, [], True),
        (None, ["3.1 ran 2 times"], False),
        ("lock", [], False),
        ("lock", ["drive: KeyError('id')", "run 7 is stuck running"], False),
        ("lock", ["drive: KeyError('id')", "3.1 ran 2 times"], True),
        ("sweeper", ["web0 died by itself:\nrun 7 is stuck running", "3.1 ran 2 times"], False),
        ("sweeper", ["run 7 is stuck running"], True),
    ],
)
def test_only_a_promise_that_the_missing_part_guards_is_the_expected_failure(without, problems, passes):
    assert as_expected(problems, without) is passes


@pytest.mark.slow
@pytest.mark.postgres
@pytest.mark.skipif(not os.environ.get("REDIS_URL"), reason="needs PostgreSQL and Redis")
def test_faults_break_no_promise():
    command = [sys.executable, "-m", "tests.chaos", "--calls", "60", "--faults", "14"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "\n0 broken promises" in done.stdout
