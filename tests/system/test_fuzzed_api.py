"""Whatever schemathesis makes of the OpenAPI schema, with real ids in the paths, is no 5xx."""

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.system.conftest import run_commands

pytestmark = [pytest.mark.slow, pytest.mark.long, pytest.mark.filterwarnings("ignore::ResourceWarning")]


def test_no_request_gets_a_5xx(installation):
    (installation.root / "p.yaml").write_text(
        "{name: p, allowed_tools: ['*'], human_approval_required: [pay], max_iterations: 999}"
    )
    commands = [
        "policy apply p.yaml",
        "user add ada --role admin",
        "agent add a --policy p",
        "user token ada",
    ]
    key, token = run_commands(installation, commands)[-2:]
    api = installation.start(worker=False).api(key)
    schema = schemathesis.openapi.from_dict(
        httpx.get(f"{installation.url}/api/v1/schema", headers={"Accept": "application/json"}).json()
    )
    answered = set()

    def fuzz(operation):
        run = api.post("runs", json={}).json()["id"]
        free, held = (
            api.post(f"runs/{run}/calls", json={"tool_call_id": "1", "tool": tool, "arguments": {}}).json()
            for tool in ("f", "pay")
        )
        section = operation.path.split("/")[3]
        real = {"runs": run, "calls": free["id"], "approvals": held["approval"]["id"]}.get(section)

        @given(st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode))
        @settings(derandomize=True, max_examples=20, deadline=None, suppress_health_check=list(HealthCheck))
        def check(case):
            if case.path_parameters:
                case.path_parameters["id"] = real
            secret = key if section in ("runs", "calls") else token
            response = case.call(base_url=installation.url, headers={"Authorization": f"Bearer {secret}"})
            assert response.status_code < 500, case.as_curl_command()
            answered.add(response.status_code)

        check()

    for operation in schema.get_all_operations():
        fuzz(operation.ok())
    assert {200, 201, 400, 409} <= answered
