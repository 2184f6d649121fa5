"""Every route, as everybody. The table is written from the roles' description, not from the code's permissions."""

import re
from datetime import date

import pytest
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import URLResolver, get_resolver

from agents.hosted import programs
from agents.models import Agent, ApiKey, HttpTool
from approvals.notifications.models import Delivery, Event
from tests.approvals.notifications.conftest import add_channel
from visto.accounts.models import Token
from visto.admin.routes import PAGES
from visto.demo.models import Notification, Payment, Record, Reservation

NONE = set()
ADMIN = {"admin"}
DECIDERS = {"admin", "operator"}
AUDITORS = {"admin", "auditor"}
PEOPLE = {"admin", "operator", "auditor"}
OWNER = {"owner"}
AGENTS = {"owner", "another agent"}
ANYONE = PEOPLE | AGENTS | {"nobody"}
SAMPLES = ["reservation", "payment", "record", "notification"]

# Route: methods, who gets in, and what its parameters are.
TABLE = {
    "": ("GET", ANYONE),
    "healthz": ("GET", ANYONE),
    "readyz": ("GET", ANYONE),
    "metrics": ("GET", PEOPLE),
    "api/v1/": ("GET POST", NONE),
    "api/v1/schema": ("GET", ANYONE),
    "api/v1/docs": ("GET", ANYONE),
    "api/v1/runs": ("POST", AGENTS),
    "api/v1/runs/<id>": ("GET", PEOPLE | OWNER, "run"),
    "api/v1/runs/<id>/calls": ("POST", OWNER, "run"),
    "api/v1/runs/<id>/usage": ("POST", OWNER, "run"),
    "api/v1/runs/<id>/finish": ("POST", OWNER, "run"),
    "api/v1/calls/<id>/result": ("POST", OWNER, "call"),
    "api/v1/calls/<id>/wait": ("GET", PEOPLE | OWNER, "call"),
    "api/v1/approvals": ("GET", PEOPLE),
    "api/v1/approvals/<id>": ("GET", PEOPLE, "approval"),
    "api/v1/approvals/<id>/approve": ("POST", DECIDERS, "approval"),
    "api/v1/approvals/<id>/reject": ("POST", DECIDERS, "approval"),
    "api/v1/audit": ("GET", AUDITORS),
    "admin/": ("GET", PEOPLE),
    "admin/login/": ("GET POST", ANYONE),
    "admin/logout/": ("POST", ANYONE),
    "admin/password_change/": ("GET POST", PEOPLE),
    "admin/password_change/done/": ("GET", PEOPLE),
    "admin/approvals/": ("GET", PEOPLE),
    "admin/approvals/decide/": ("POST", DECIDERS),
    "admin/approvals/<id>/": ("GET", PEOPLE, "approval"),
    "admin/approvals/<id>/decide/": ("POST", DECIDERS, "approval"),
    "admin/approvals/<id>/edit/": ("GET POST", DECIDERS, "approval"),
    "admin/approvals/<id>/reveal/": ("POST", DECIDERS, "approval"),
    "admin/unknown/": ("GET", PEOPLE),
    "admin/unknown/<id>/settle/": ("POST", DECIDERS, "call"),
    "admin/runs/": ("GET", PEOPLE),
    "admin/runs/start/": ("GET POST", DECIDERS),
    "admin/runs/import/": ("GET POST", ADMIN),
    "admin/runs/<id>/": ("GET", PEOPLE, "run"),
    "admin/runs/<id>/case/": ("GET", PEOPLE, "run"),
    "admin/runs/<id>/cancel/": ("POST", DECIDERS, "run"),
    "admin/agents/": ("GET", PEOPLE),
    "admin/agents/add/": ("GET POST", ADMIN),
    "admin/agents/pause/": ("POST", DECIDERS),
    "admin/agents/resume/": ("POST", ADMIN),
    "admin/agents/<id>/": ("GET", PEOPLE, "agent"),
    "admin/agents/<id>/edit/": ("GET POST", ADMIN, "agent"),
    "admin/agents/<id>/model/": ("GET POST", ADMIN, "hosted"),
    "admin/agents/<id>/draft/": ("POST", ADMIN, "agent"),
    "admin/agents/<id>/keys/": ("POST", ADMIN, "agent"),
    "admin/agents/keys/<id>/revoke/": ("POST", ADMIN, "key"),
    "admin/policies/": ("GET", PEOPLE),
    "admin/policies/add/": ("GET POST", ADMIN),
    "admin/policies/draft/backtest/": ("POST", ADMIN),
    "admin/policies/draft/check/": ("POST", ADMIN),
    "admin/policies/draft/try/": ("POST", ADMIN),
    "admin/policies/<id>/": ("GET", PEOPLE, "policy"),
    "admin/policies/<id>/try/": ("POST", PEOPLE, "policy"),
    "admin/policies/<id>/edit/": ("GET POST", ADMIN, "policy"),
    "admin/policies/<id>/versions/<number>/": ("GET", PEOPLE, "policy", "first"),
    "admin/policies/<id>/versions/<number>/restore/": ("POST", ADMIN, "policy", "first"),
    "admin/audit/": ("GET", AUDITORS),
    "admin/audit/<sequence>/": ("GET", AUDITORS, "first"),
    "admin/audit/export/": ("POST", AUDITORS),
    "admin/audit/verify/": ("POST", AUDITORS),
    "admin/audit/checkpoint/": ("POST", AUDITORS),
    "admin/audit/public-key/": ("GET", AUDITORS),
    "admin/tools/": ("GET", ADMIN),
    "admin/tools/add/": ("GET POST", ADMIN),
    "admin/tools/<id>/": ("GET POST", ADMIN, "tool"),
    "admin/channels/": ("GET", ADMIN),
    "admin/channels/add/": ("GET POST", ADMIN),
    "admin/channels/<id>/": ("GET POST", ADMIN, "channel"),
    "admin/channels/<id>/remove/": ("POST", ADMIN, "channel"),
    "admin/channels/<id>/test/": ("POST", ADMIN, "channel"),
    "admin/channels/deliveries/<id>/retry/": ("POST", ADMIN, "delivery"),
    "admin/people/": ("GET", ADMIN),
    "admin/people/add/": ("GET POST", ADMIN),
    "admin/people/<id>/": ("GET POST", ADMIN, "person"),
    "admin/people/<id>/tokens/": ("POST", ADMIN, "person"),
    "admin/people/tokens/<id>/revoke/": ("POST", ADMIN, "token"),
    # What Django's admin and Unfold bring.
    "admin/search/": ("GET", PEOPLE),
    "admin/jsi18n/": ("GET", PEOPLE),
    "admin/autocomplete/": ("GET", NONE),
    "admin/r/<content_type_id>/<object_id>/": ("GET", NONE, "first", "first"),
    "admin/<app_label>/": ("GET", PEOPLE, "app"),
    "admin/<url>": ("GET POST", NONE, "nowhere"),
    **{f"admin/demo/{table}/": ("GET", PEOPLE) for table in SAMPLES},
    **{f"admin/demo/{table}/add/": ("GET POST", NONE) for table in SAMPLES},
    **{f"admin/demo/{table}/<object_id>/": ("GET", PEOPLE, table) for table in SAMPLES},
    **{f"admin/demo/{table}/<object_id>/change/": ("GET", PEOPLE, table) for table in SAMPLES},
    **{f"admin/demo/{table}/<object_id>/history/": ("GET", PEOPLE, table) for table in SAMPLES},
    **{f"admin/demo/{table}/<object_id>/delete/": ("GET POST", NONE, table) for table in SAMPLES},
}
# A body that is wrong could be refused before anybody asks whose run it is.
BODIES = {
    "admin/agents/pause/": {"agent": "all"},
    "admin/agents/resume/": {"agent": "all"},
    "api/v1/runs/<id>/usage": {"id": "1", "tokens": 1},
    "api/v1/runs/<id>/calls": {"tool_call_id": "new", "tool": "search", "arguments": {}},
    "api/v1/calls/<id>/result": {"result": "ok"},
}


def spelled(route):
    return re.sub(r"<\w+:", "<", re.sub(r"\(\?P(<\w+>)[^)]*\)", r"\1", route)).replace("^", "").rstrip("$")


def routes(patterns, prefix=""):
    for each in patterns:
        route = prefix + str(each.pattern)
        yield from routes(each.url_patterns, route) if isinstance(each, URLResolver) else [spelled(route)]


@pytest.fixture
def ids(runtime, run, operator):
    allowed, held = runtime.ask(run, "search"), runtime.ask(run, "pay", {"amount": 5})
    channel = add_channel()
    return {
        "run": run,
        "call": allowed["id"],
        "approval": held["approval"]["id"],
        "agent": runtime.agent.pk,
        "hosted": Agent.objects.create(name="hosted", policy=runtime.agent.policy, program=programs.MODEL).pk,
        "key": ApiKey.objects.get(agent=runtime.agent).pk,
        "policy": runtime.agent.policy_id,
        "person": operator.user.pk,
        "token": Token.objects.get(user=operator.user).pk,
        "channel": channel.pk,
        "delivery": Delivery.objects.create(channel=channel, event=Event.values[0], status="failed").pk,
        "reservation": Reservation.objects.create(route="A-B", date=date(2030, 1, 1), amount=1).pk,
        "payment": Payment.objects.create(recipient="Acme", amount=1, currency="EUR").pk,
        "record": Record.objects.create(key="a", content="b").pk,
        "notification": Notification.objects.create(recipient="Acme").pk,
        "tool": HttpTool.objects.create(name="look", description="Looks", url="http://127.0.0.1/").pk,
        "first": 1,
        "app": "demo",
        "nowhere": "nowhere/",
    }


def test_the_table_lists_every_route_and_every_method_of_a_page():
    assert set(routes(get_resolver().url_patterns)) == set(TABLE)
    for page in PAGES:
        assert set(TABLE[spelled(f"admin/{page.route}")][0].split()) == set(page.methods) - {"HEAD"}, (
            page.route
        )


def knock(client, method, path, body):
    """The answer and the statements that wrote, with everything undone."""
    with transaction.atomic(), CaptureQueriesContext(connection) as queries:
        if method == "GET":
            response = client.get(path)
        elif path.startswith("/api/"):
            response = client.post(path, body, "application/json")
        else:
            response = client.post(path, body)
        if response.streaming:
            b"".join(response.streaming_content)
        transaction.set_rollback(True)
    return response, [
        each["sql"] for each in queries if each["sql"].startswith(("INSERT", "UPDATE", "DELETE"))
    ]


@pytest.mark.parametrize("who", sorted(ANYONE))
def test_only_those_in_the_table_get_in_and_a_get_changes_nothing(
    who, ids, admin, operator, auditor, runtime, outsider
):
    callers = {
        "admin": admin,
        "operator": operator,
        "auditor": auditor,
        "owner": runtime,
        "another agent": outsider,
    }
    caller, wrong = callers.get(who), []
    client = Client(headers={"Authorization": f"Bearer {caller.token}"} if caller else {})
    for route, (methods, welcome, *parameters) in TABLE.items():
        path = "/" + re.sub(r"<\w+>", "{}", route).format(*(ids[name] for name in parameters))
        for method in sorted({"GET", *methods.split()}):
            client.cookies.clear()
            if who in PEOPLE:
                client.cookies["sessionid"] = caller.browser.cookies["sessionid"].value
            response, writes = knock(client, method, path, BODIES.get(route, {}))
            status = response.status_code
            sent_to_log_in = response.get("Location", "").startswith("/admin/login/?next=")
            got_in = status not in (401, 403, 404, 405) and not sent_to_log_in
            if method in methods and got_in != (who in welcome):
                wrong.append(f"{method} {route}: {status}")
            if writes and (method == "GET" or who not in welcome):
                wrong.append(f"{method} {route} wrote: {writes[0][:60]}")
    assert wrong == []
