"""The sample agents, as programs that Visto can host."""

from functools import partial

from agents.hosted.registry import register
from agents.simple import planner as simple_planner
from agents.simple.tools import READ_ONLY_TOOLS
from visto.demo import purchasing, shop
from visto.demo.effects import EFFECT_TOOLS
from visto.demo.logistics import planner as logistics_planner
from visto.demo.logistics.tools import LOGISTICS_TOOLS

NAMES = ("simple", "logistica", "logistica-v1", "compras", "tienda")


def register_programs() -> None:
    register(
        "simple",
        simple_planner.plan,
        (*READ_ONLY_TOOLS, *EFFECT_TOOLS),
        example="Envía un email a ana@example.com diciendo que el pedido sale hoy",
    )
    register(
        "logistica",
        logistics_planner.plan,
        LOGISTICS_TOOLS,
        example="Reserva un camión de Madrid a Sevilla para hoy",
    )
    register(
        "logistica-v1",
        partial(logistics_planner.plan, hasty=True),
        LOGISTICS_TOOLS,
        example="Reserva un camión de Bilbao a Valencia lo antes posible",
    )
    register("compras", purchasing.plan, purchasing.TOOLS, example="Envía un pedido a Tintas del Sur")
    register("tienda", shop.plan, shop.TOOLS, example="Refund 15 EUR of order A-1")
