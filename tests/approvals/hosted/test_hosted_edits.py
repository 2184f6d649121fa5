"""Where Visto runs the tool, it knows the tool's own schema."""

import pytest

from agents.hosted import registry
from agents.models import Call
from approvals.hosted import runner
from tests.conftest import Runtime, add_agent, entries, set_policy
from visto.demo.models import Reservation


@pytest.fixture
def booking(operator):
    policy = set_policy(allowed_tools=["*"], human_approval_required=["reservar_vehiculo"])
    agent = Runtime(add_agent("trucks", policy, program="logistica"))
    runner.advance(agent.start(input="Reserva un camión de Madrid a Sevilla para mañana"))
    (approval,) = operator.get("approvals").json()["results"]
    return approval


def edit(person, approval, **changes):
    arguments = approval["arguments"] | changes
    return person.post(f"approvals/{approval['id']}/approve", digest=approval["digest"], arguments=arguments)


def test_an_edit_that_the_tool_would_refuse_is_refused_by_field(booking, operator):
    refused = edit(operator, booking, importe=-5, vehiculo="camión")
    assert refused.status_code == 422
    assert sorted(refused.json()["errors"]) == ["arguments.importe", "arguments.vehiculo"]
    entry = entries("policy.violation")[-1]
    assert refused.json()["violation"].items() <= entry.data.items()
    assert (entry.code, entry.data["tool"], entry.data["policy"]) == ("invalid_arguments", entry.tool, "main")
    assert entry.data["arguments"]["importe"] == -5
    assert operator.get(f"approvals/{booking['id']}").json() == booking

    assert edit(operator, booking, importe=5).json()["status"] == "approved"
    runner.advance(booking["run"])
    assert Reservation.objects.get().amount == 5


def test_the_page_marks_each_field(booking, operator):
    address = f"/admin/approvals/{booking['id']}/edit/"
    fields = {field.label: field for field in operator.browser.get(address).context["form"]}
    typed = {field.name: field.initial for field in fields.values()} | {fields["importe"].name: "-5"}
    typed |= {"digest": booking["digest"], "decision": "approve"}
    shown = operator.browser.post(address, typed).context["shown"]
    form = operator.browser.post(address, typed | {"shown": shown}).context["form"]
    assert list(form.errors) == [fields["importe"].name]
    assert Call.objects.get(tool="reservar_vehiculo").status == "pending"


def test_an_edit_that_cannot_be_checked_is_not_approved(booking, operator, monkeypatch):
    monkeypatch.setattr(registry, "programs", {})
    assert edit(operator, booking, importe=5).status_code == 409
    assert operator.get(f"approvals/{booking['id']}").json() == booking
