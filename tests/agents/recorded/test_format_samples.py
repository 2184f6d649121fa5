"""Every public sample, against the counts in its folder's README."""

import re
from pathlib import Path

import pytest

from agents.recorded import files
from agents.recorded.source import BadRecord, Source

SAMPLES = Path(__file__).parents[4] / "shared" / "trajectories" / "formats"
_ROW = re.compile(r"^\| `(.+?)`( \*)? \|.*?\| (\d+) \| (\d+) \| (\d*) \|", re.MULTILINE)
ROWS = _ROW.findall((SAMPLES / "README.md").read_text()) if SAMPLES.is_dir() else []

pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="../shared/trajectories is absent")


def test_every_sample_has_its_counts():
    assert {row[0] for row in ROWS} == {
        path.relative_to(SAMPLES).as_posix() for path in SAMPLES.glob("*/*.json*")
    }


def outcome(name):
    with (SAMPLES / name).open("rb") as file:
        try:
            runs = list(files.read([Source(name, file)]))
        except BadRecord as error:
            return str(error)
    calls = [call for run in runs for call in run.calls]
    return [str(count) for count in (len(runs), len(calls), sum(call.status == "failed" for call in calls))]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_a_sample_is_read_right_or_where_it_is_starred_refused_clearly(row):
    name, starred, *counts = row
    found = outcome(name)
    if starred and isinstance(found, str):
        assert re.match(rf"{re.escape(name)}: .*(none of the formats|holds cases|does not read)", found)
    else:
        assert found == counts
