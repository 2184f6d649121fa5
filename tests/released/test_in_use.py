"""0.2.0 wrote in-use.sql through its commands, its API and its gateway, and was stopped with work waiting.

- The agent `payer`, of the team finance, has a live grant, and calls under `once` and `total`: those of its run
  `sealed` were erased by retention, and those of its run `open` were not.
- The agent `helper`, of the team support, called `post__send` at the gateway. Each call's `to` says how it was left.
- The admin ada has made a proposal of each kind.
"""

import uuid
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.released.databases import IN_USE, contents, load_in_use
from tests.servers import Installation
from tests.system.conftest import post
from tests.visto.gateway.by_hand import said_in, tool_call

pytestmark = pytest.mark.slow
# Migrations may rebuild these, which are worked out from other rows or belong to one release's gateway.
REBUILT = ("agents_argumentkey", "gateway_")
_TOKEN = "from agents.upstreams.models import Upstream; print(Upstream.objects.get().token)"


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    with upgrade(tmp_path_factory.mktemp("in-use")) as shared:
        yield shared


@contextmanager
def upgrade(folder):
    with Installation(folder) as site:
        columns = {
            table: names for table, names in load_in_use(site).items() if not table.startswith(REBUILT)
        }
        before = contents(site, columns)
        site.cli("migrate")
        after = contents(site, columns)
        site.env["VISTO_DUAL_CONTROL"] = "true"
        site.start(worker=False)
        callers = {name: site.api(credential) for name, credential in IN_USE["credentials"].items()}
        yield SimpleNamespace(site=site, before=before, after=after, **callers)


def decision(upgraded, tool, **arguments):
    run = post(upgraded.payer, "runs")["id"]
    call = post(
        upgraded.payer, f"runs/{run}/calls", tool_call_id=uuid.uuid4().hex, tool=tool, arguments=arguments
    )
    return call["violation"]["code"] if call["decision"] == "deny" else call["decision"]


def test_every_row_opens_unchanged(upgraded):
    assert upgraded.after == upgraded.before
    assert "The chain holds" in upgraded.site.cli("audit", "verify")


def test_a_team_still_sees_only_its_own(upgraded):
    runs = upgraded.aitor.get("runs").json()["results"]
    assert {run["agent"] for run in runs} == {"payer"}


def test_a_grant_lifts_holds_until_its_last_use(upgraded):
    decisions = [decision(upgraded, "transfer", to="Acme", amount=amount) for amount in (501, 500, 500)]
    assert decisions == ["wait", "allow", "wait"]


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("pay", {"invoice": "F-100 "}, "duplicate"),
        ("pay", {"invoice": "f-200"}, "duplicate"),
        ("pay", {"invoice": 7}, "duplicate"),
        ("pay", {"invoice": "G-100 "}, "duplicate"),
        ("pay", {"invoice": "F-101"}, "allow"),
        ("refund", {"customer": "José", "amount": 41}, "rule"),
        ("refund", {"customer": "Ana ", "amount": 31}, "rule"),
        ("refund", {"customer": "Íñigo", "amount": 11}, "rule"),
        ("refund", {"customer": "bea", "amount": 21}, "rule"),
        ("refund", {"customer": "bea", "amount": 20}, "allow"),
    ],
)
def test_earlier_calls_still_count_whether_sealed_or_not(upgraded, tool, arguments, expected):
    assert decision(upgraded, tool, **arguments) == expected


def test_an_upstreams_secret_opens(upgraded):
    assert upgraded.site.cli("shell", "--no-imports", "-c", _TOKEN) == IN_USE["upstream"]["token"]


@pytest.mark.parametrize(
    ("run", "told"),
    [("undelivered", "Sent to undelivered"), ("unknown", "not sent again")],
)
def test_a_retry_through_the_gateway_is_still_known_for_one(upgraded, run, told):
    runs = upgraded.olga.get("runs?agent=helper").json()["results"]
    (found,) = [each for each in runs if each["external_id"] == run]
    (call,) = upgraded.olga.get(f"runs/{found['id']}/calls").json()["results"]
    body, headers = tool_call(call["tool"], call["arguments"])
    answer = upgraded.helper.post(f"{upgraded.site.url}/mcp", json=body, headers=headers | {"Visto-Run": run})
    assert told in said_in(answer.text)


def test_the_gateways_calls_are_as_they_were_left_and_the_held_ones_can_be_approved(upgraded):
    olga = upgraded.olga
    for held in olga.get("approvals?status=pending&agent=helper").json()["results"]:
        post(olga, f"approvals/{held['id']}/approve", digest=held["digest"])
    left = {}
    for run in olga.get("runs?agent=helper").json()["results"]:
        (call,) = olga.get(f"runs/{run['id']}/calls").json()["results"]
        left[call["arguments"]["to"]] = (run["external_id"], call["status"])
    assert left == {
        "held-in-a-session": ("mcp-session:3e1e7500cd224edfa0c19d04067b64d0", "approved"),
        "held-in-a-named-run": ("named", "approved"),
        "held-with-neither": (None, "approved"),
        "held-and-approved": ("approved", "approved"),
        "held-and-granted": ("granted", "succeeded"),
        "unknown": ("unknown", "unknown"),
        "settled": ("settled", "failed"),
        "undelivered": ("undelivered", "succeeded"),
    }
    (grant,) = olga.get("grants?agent=helper").json()["results"]
    assert (grant["status"], grant["used"]) == ("live", 0)


@pytest.mark.parametrize(
    ("kind", "path", "expected"),
    [
        ("agent", "agents/newcomer", {"policy": "billing", "team": "finance"}),
        ("key", "agents/payer", {"archived": False}),
        ("resume", "agents/idle", {"paused": False}),
        ("person", "people/omar", {"teams": ["finance", "support"]}),
        ("team", "teams/legal", {"description": "Contracts"}),
        ("channel", "channels/hook", {"kind": "webhook"}),
        ("upstream", "upstreams/post", {"timeout": 60}),
        ("apply", "agents/seller", {"policy": "quotes", "team": "sales"}),
    ],
)
def test_a_waiting_proposal_can_be_approved(upgraded, kind, path, expected):
    proposal = f"proposals/{IN_USE['proposals'][kind]}"
    assert post(upgraded.bruno, f"{proposal}/approve")["status"] == "approved"
    assert upgraded.ada.get(path).json().items() >= expected.items()
    if kind == "key":
        assert "visto_a_" in str(post(upgraded.ada, f"{proposal}/secret"))


def test_a_waiting_policy_can_be_approved(tmp_path):
    # On a server of its own, since a policy's new version ends its grants.
    with upgrade(tmp_path) as own:
        assert post(own.bruno, f"proposals/{IN_USE['proposals']['policy']}/approve")["status"] == "approved"
        assert own.ada.get("policies/billing").json()["version"] == 2
