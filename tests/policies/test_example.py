import pytest

from policies import files
from policies.agent_policy import History, PastCall
from tests.policies.judging import ROOT, outcome, violation
from visto.demo.logistics.network import ROUTES
from visto.demo.logistics.tools import LOGISTICS_TOOLS
from visto.demo.models import Reservation

POLICY, WARNINGS = files.check(files.read(ROOT / "examples/reparto.yaml"))
TOOLS = {tool.name: tool for tool in LOGISTICS_TOOLS}


def test_the_example_covers_every_logistics_tool_and_argument():
    assert WARNINGS == []
    assert {name: set(schema["properties"]) for name, schema in POLICY.schemas.items()} == {
        name: set(tool.parameters["properties"]) for name, tool in TOOLS.items()
    }


@pytest.mark.django_db
def test_an_agent_that_reserves_first_is_refused_then_costs_the_route_and_reserves():
    history = History()

    def attempt(tool, **arguments):
        refusal = violation(POLICY, tool, arguments, history=history)
        result = None if refusal else TOOLS[tool].run(arguments)
        history.add(PastCall(tool, arguments, result, "denied" if refusal else "succeeded"))
        return refusal or result

    route = min(ROUTES.values(), key=lambda route: route.km).id
    booking = {"ruta_id": route, "fecha": "2999-01-01", "vehiculo": "furgoneta"}
    assert "Call calcular_coste first" in attempt("reservar_vehiculo", **booking, importe=100).message
    assert not Reservation.objects.exists()
    price = attempt("calcular_coste", ruta_id=route, vehiculo="furgoneta")["importe"]
    assert attempt("reservar_vehiculo", **booking, importe=price)["importe"] == price
    assert attempt("reservar_vehiculo", **booking, importe=price).rule == "sin-reservas-dobles"
    assert Reservation.objects.get().route == route


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"importe": 1}, "rule"),
        ({"importe": "620"}, "invalid_arguments"),
        ({"importe": 620, "vehiculo": "trailer"}, "order"),
        ({"importe": 620}, "approval_required"),
        ({"importe": 620, "vehiculo": "camion"}, "approval_required"),
    ],
)
def test_a_route_costed_at_620_cannot_slip_under_the_threshold(more, expected):
    costed = [PastCall("calcular_coste", {"ruta_id": "R", "vehiculo": "camion"}, {"importe": 620.0})]
    assert (
        outcome(POLICY, "reservar_vehiculo", {"ruta_id": "R", "fecha": "2999-01-01", **more}, history=costed)
        == expected
    )
