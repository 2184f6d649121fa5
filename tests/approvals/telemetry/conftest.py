import os

import pytest

from tests.approvals.telemetry.collector import Collector


@pytest.fixture(autouse=True)
def _only_the_tests_variables(monkeypatch):
    for name in [*os.environ]:
        if name.startswith("OTEL_") or name == "VISTO_TRACE_ARGUMENTS":
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")


@pytest.fixture
def collector():
    with Collector() as started:
        yield started
