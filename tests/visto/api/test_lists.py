from base64 import b64encode

import pytest
from django.utils import timezone


@pytest.mark.parametrize(("path", "query"), [("approvals", {}), ("audit", {"action": "policy.violation"})])
def test_pages_give_each_row_once_and_in_order(runtime, run, auditor, path, query):
    calls = [runtime.ask(run, "pay")["id"] for _ in range(5)]
    pages = [auditor.get(path, limit=2, **query).json()]
    while pages[-1]["next"]:
        pages.append(auditor.client.get(pages[-1]["next"]).json())
    assert [[row["call"] for row in page["results"]] for page in pages] == [calls[:2], calls[2:4], calls[4:]]


def test_filters_narrow_the_lists(runtime, outsider, run, operator, auditor):
    operator.reject(runtime.ask(run, "pay"))
    runtime.ask(run, "nope")
    outsider.ask(outsider.start(), "write")

    def tools(path, **query):
        return [row["tool"] for row in auditor.get(path, **query).json()["results"]]

    assert tools("approvals", status="pending") == tools("approvals", agent="other") == ["write"]
    assert (
        tools("approvals", run=run)
        == tools("approvals", tool="pay")
        == tools("audit", actor="olga")
        == ["pay"]
    )
    assert tools("audit", code="tool_not_allowed") == tools("audit", tool="nope") == ["nope"]
    assert tools("audit", run=run) == ["pay", "pay", "nope"]
    assert tools("audit", agent="other", action="policy.violation", until=timezone.localdate()) == ["write"]
    assert tools("audit", since="2999-01-01T00:00:00 02:00") == tools("audit", until="2000-01-01") == []


@pytest.mark.parametrize(
    ("path", "field", "value"),
    [
        ("approvals", "status", "open"),
        ("approvals", "run", "7"),
        ("approvals", "staus", "pending"),
        ("approvals", "cursor", b64encode(b"p=soon").decode()),
        ("audit", "cursor", b64encode(b"p=soon").decode()),
        ("audit", "cursor", "ñ"),
        ("audit", "since", "01/02/2026"),
        ("audit", "agent", "\x00"),
        ("audit", "limit", "0"),
        ("audit", "limit", "many"),
    ],
)
def test_a_bad_query_is_named(auditor, path, field, value):
    answer = auditor.get(path, **{field: value})
    assert (answer.status_code, list(answer.json().get("errors", ()))) == (400, [field])
