"""Real counterparts that are too slow or too large for CI: `make test-live`."""

from pathlib import Path

import pytest

from tests.servers import Installation
from tests.visto.gateway.conftest import Desk, set_up

PROGRAMS = Path(__file__).with_name("node_modules") / ".bin"
POLICY = {
    "name": "main",
    "allowed_tools": ["*"],
    "human_approval_required": ["*get-sum"],
    "max_iterations": 1000,
}


@pytest.fixture
def desk(migrated, tmp_path):
    with Installation(tmp_path / "installation", template=migrated) as site:
        yield Desk(set_up(site, POLICY))
        assert "Traceback" not in site.output
