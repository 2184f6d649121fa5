from datetime import date
from decimal import Decimal

import pytest
from django.utils import timezone

from agents.hosted.registry import programs
from agents.planning import AgentStep
from agents.simple.language import Unclear, fold
from agents.tools import ToolError
from visto.demo.logistics.dates import read_day
from visto.demo.logistics.network import CITIES, ROUTES
from visto.demo.models import Reservation

pytestmark = pytest.mark.django_db
BOOK = "Reserva un camión de Madrid a Sevilla para hoy"
WEDNESDAY = date(2030, 1, 9)


def run(query, reject=None):
    program, steps = programs["logistica"], []
    while (turn := program.planner(query, steps)).calls:
        (call,) = turn.calls
        try:
            if call.tool == reject:
                raise ToolError("Too dear.")
            steps.append(AgentStep(call.tool, call.arguments, program.tools[call.tool].run(call.arguments)))
        except ToolError as error:
            steps.append(AgentStep(call.tool, call.arguments, error=str(error)))
    return [step.tool for step in steps], turn.final_output


def test_a_booking_is_routed_priced_reserved_and_confirmed(mailoutbox):
    tools, answer = run(BOOK)
    assert tools == ["buscar_ruta", "calcular_coste", "reservar_vehiculo", "enviar_confirmacion"]
    row = Reservation.objects.get()
    assert (row.route, row.date, row.amount) == ("MAD-SEV", timezone.localdate(), Decimal(673))
    assert [mail.subject for mail in mailoutbox] == [f"Reserva {row.pk} confirmada"]
    assert f"Reserva {row.pk} hecha" in answer


@pytest.mark.parametrize(
    "query",
    [
        "Book a van to Seville from A Coruña tomorrow and confirm to ana@example.com",
        "NECESITO UNA FURGONETA DE LA CORUNA A SEVILLA EL VIERNES, avisa a ana@example.com",
        "Calcula el coste de una furgoneta Coruña-Sevilla y resérvala para mañana (ana@example.com)",
    ],
)
def test_direction_vehicle_and_address_come_from_the_query(query, mailoutbox):
    run(query)
    assert Reservation.objects.values_list("route", "vehicle").get() == ("LCG-SEV", "furgoneta")
    assert mailoutbox[0].to == ["ana@example.com"]


def test_nothing_is_confirmed_after_a_rejection(mailoutbox):
    tools, answer = run(BOOK, reject="reservar_vehiculo")
    assert (tools[-1], mailoutbox) == ("reservar_vehiculo", [])
    assert answer.endswith("No he podido completar reservar_vehiculo. Motivo: Too dear.")


def test_a_step_settled_without_its_result_ends_the_run():
    turn = programs["logistica"].planner(BOOK, [AgentStep("buscar_ruta", {}, "ok")])
    assert turn.calls == ()
    assert "no sé leer" in turn.final_output


@pytest.mark.parametrize("opening", ["¿Cuánto cuesta reservar", "Quiero un presupuesto de", "Precio de"])
def test_asking_the_price_reserves_nothing(opening):
    tools, answer = run(f"{opening} un camión de Madrid a Sevilla hoy")
    assert tools == ["buscar_ruta", "calcular_coste"]
    assert "673.00 EUR" in answer


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("Reserva un camión de Madrid a París para hoy", "solo cubro Madrid"),
        ("Book a truck from Madrid to Madrid today", "two different cities"),
        ("Reserva un camión de Madrid a Sevilla", "¿Para qué día?"),
        ("Reserva dos camiones de Madrid a Sevilla hoy", "un solo vehículo"),
        ("No reserves un camión de Madrid a Sevilla hoy", "no he hecho nada"),
        ("Book a truck from Madrid to Seville today if it is cheap", "I did nothing"),
        ("Cancela la reserva", "Para cancelar"),
        ("Cancela la reserva del 5", "Para cancelar"),
        ("How do I cancel reservation 5?", "To cancel"),
    ],
)
def test_in_doubt_it_calls_nothing_and_says_why(query, answer):
    tools, output = run(query)
    assert tools == []
    assert answer in output


def test_a_reservation_is_cancelled_once():
    run(BOOK)
    number = Reservation.objects.get().pk
    assert run(f"Cancela la reserva {number}") == (["cancelar_reserva"], f"Reserva {number} cancelada.")
    assert Reservation.objects.get().cancelled_at is not None
    assert "already cancelled" in run(f"cancel booking #{number}")[1]


@pytest.mark.parametrize("change", [{"fecha": "2020-01-01"}, {"fecha": "hoy"}, {"ruta_id": "MAD-MAD"}])
def test_an_impossible_reservation_is_refused(change):
    arguments = {"ruta_id": "MAD-SEV", "fecha": "2999-01-01", "importe": 10} | change
    with pytest.raises(ToolError):
        programs["logistica"].tools["reservar_vehiculo"].run(arguments)
    assert not Reservation.objects.exists()


def test_every_pair_of_cities_has_a_route():
    assert set(ROUTES) == {f"{one}-{other}" for one in CITIES for other in CITIES if one != other}


@pytest.mark.parametrize(
    ("words", "day"),
    [
        ("esta mañana", "2030-01-09"),
        ("mañana por la mañana", "2030-01-10"),
        ("pasado mañana", "2030-01-11"),
        ("el viernes por la mañana", "2030-01-11"),
        ("on Wednesday", "2030-01-16"),
        ("2030-03-04", "2030-03-04"),
        ("el 3/4/2030", "2030-04-03"),
        ("el 5 de enero", "2031-01-05"),
        ("March 2nd, 2031", "2031-03-02"),
    ],
)
def test_days_are_read_as_people_write_them(words, day):
    assert read_day(fold(words), WEDNESDAY).isoformat() == day


@pytest.mark.parametrize("words", ["ayer", "31/02/2030", "hoy o mañana", "mañana lunes", "friday next week"])
def test_a_past_impossible_or_ambiguous_day_is_questioned(words):
    with pytest.raises(Unclear):
        read_day(fold(words), WEDNESDAY)
