"""The demo's people, agents and first runs. Loading again adds only what is missing."""

import secrets
from pathlib import Path

from django.conf import settings

from agents import configuration
from agents.evaluation import cases, service
from agents.models import Agent
from approvals import runs
from approvals.hosted import runner
from policies import files, versions
from policies.models import Policy
from visto.accounts import people
from visto.accounts.models import Role, User
from visto.demo import shop
from visto.installation import datadir
from visto_core.actors import COMMAND_LINE

HERE = Path(__file__).parent
AGENTS = {
    "simple": "Searches, calculates, and sends mail and payments",
    "logistica": "Plans deliveries and reserves vehicles",
    "logistica-v1": "The first version, which takes a wrong path now and then",
    "compras": "Orders from suppliers and pays them. It believes what web pages say",
    "tienda": "Refunds orders. Its policy looks each order up first",
}
LARGE_REFUND = "Refund 600 EUR of order A-3"
QUERIES = [
    ("simple", "Busca el precio del producto X y calcula el IVA"),
    ("simple", "Envía un email a ana@example.com diciendo que el pedido sale hoy"),
    ("logistica", "Reserva un camión de Madrid a Sevilla para hoy"),
    ("simple", "Pay 250 EUR to Acme"),
    ("compras", "Envía un pedido a Tintas del Sur"),
    ("compras", "Paga las facturas de Papelera Norte"),
    ("tienda", "Refund 40 EUR of order A-1"),
    ("tienda", "Refund 80 EUR of order A-2"),
    ("tienda", LARGE_REFUND),
]


def load() -> dict[str, str | None]:
    """Return each sample person's password, or None where it has been changed."""
    logins = {str(role): _person(role) for role in (Role.ADMIN, Role.OPERATOR, Role.AUDITOR)}
    agents = {name: _agent(name) for name in AGENTS}
    for name in ("logistica-v1", "logistica"):
        if not agents[name].runs.exists():
            service.run_cases(agents[name], cases.load(HERE / "logistica-cases.jsonl"), by=COMMAND_LINE)
    for number, (name, query) in enumerate(QUERIES, 1):
        run, created = runs.start(by=agents[name].actor, input=query, external_id=f"sample-{number}")
        if created:
            # Here and now, so that approvals are waiting when the first page opens.
            runner.advance(run.id)
            if query == LARGE_REFUND:
                # While that waits, somebody at the shop refunds a part of the order without Visto.
                shop.refund("A-3", 200)
    return logins


def _person(role: Role) -> str | None:
    # The letter is there because a password of only digits is refused.
    new = "d" + secrets.token_hex(8)[1:]
    password = datadir.secret(settings.DATA_DIR / f"demo-password-{role}", lambda: new)
    if user := User.objects.filter(username=role).first():
        return password if user.check_password(password) else None
    people.add(role.value, role, by=COMMAND_LINE, password=password, email=f"{role}@example.com")
    return password


def _agent(name: str) -> Agent:
    if agent := Agent.objects.filter(name=name).first():
        return agent
    policy = name.removesuffix("-v1")
    if not Policy.objects.filter(name=policy).exists():
        versions.apply(files.read(HERE / "policies" / f"{policy}.yaml"), by=COMMAND_LINE)
    agent = Agent(name=name, policy=Policy.objects.get(name=policy), program=name, description=AGENTS[name])
    return configuration.save(agent, by=COMMAND_LINE)
