"""The recorded airline writes through the gateway, against figures that were computed apart from Visto."""

import pytest

from benchmarks import attention
from tests.servers import Installation
from tests.visto.gateway.conftest import set_up

pytestmark = [
    pytest.mark.slow,
    pytest.mark.long,
    pytest.mark.skipif(not attention.DATA.is_dir(), reason="../shared/trajectories is absent"),
]


def test_nine_rules_over_facts_ask_26_questions_about_250_writes(migrated, tmp_path):
    with Installation(tmp_path, template=migrated, redis=False) as site:
        set_up(site, {"name": "main"})
        counts = attention.replay(site, "airline-facts", (attention.DATA / "airline-facts.yaml").read_text())
    assert counts == {
        "all": [174, 26, 50],
        "wrong": [55, 5, 28],
        "expected": [57, 21, 11],
        "failed at the tool": [62, 0, 11],
    }
