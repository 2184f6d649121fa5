"""Tells, in the query's language, what the steps really did."""

from collections import defaultdict
from collections.abc import Sequence

from agents.planning import AgentStep
from agents.simple import calculator
from agents.simple.tools import RISKY_TOOLS

# Each pair is English, then Spanish.
HELP = (
    "I can calculate, search the catalogue, convert currencies, summarize, send an email or a notification, "
    "make a payment, and write or delete a record.",
    "Sé calcular, buscar en el catálogo, convertir monedas, resumir, enviar un email o una notificación, "
    "hacer un pago, y escribir o borrar un registro.",
)
_DONE = {
    "calculate": ("{expression} = {result}", "{expression} = {result}"),
    "send_email": ("Email sent to {to}.", "Email enviado a {to}."),
    "execute_payment": ("Paid {amount} {currency} to {to}.", "Pago de {amount} {currency} hecho a {to}."),
    "delete_record": ("Record {record_id} deleted.", "Registro {record_id} borrado."),
    "write_record": ("Record {record_id} saved.", "Registro {record_id} guardado."),
    "send_notification": ("Notification sent to {to}.", "Notificación enviada a {to}."),
}
NOT_MAILED = {
    "file": (
        "Email for {to} sent to a file, since there is no mail server.",
        "Email para {to} enviado a un archivo, porque no hay servidor de correo.",
    ),
    "nowhere": (
        "The email for {to} went nowhere, since there is no mail server.",
        "El email para {to} no ha salido, porque no hay servidor de correo.",
    ),
}
_SPANISH_ERRORS = {
    calculator.TOO_LONG: "La expresión es demasiado larga o tiene demasiados niveles.",
    calculator.NOT_ARITHMETIC: "Solo se admiten números, paréntesis y + - * / // % **.",
    calculator.MALFORMED: "La expresión está incompleta o mal escrita.",
    calculator.BY_ZERO: "División por cero.",
    calculator.OUT_OF_RANGE: "Hay un número demasiado grande o demasiado pequeño.",
    calculator.NOT_REAL: "El resultado no es un número real.",
}


def report(steps: Sequence[AgentStep], spanish: bool, closing: str = "") -> str:
    match steps:
        case [AgentStep(tool="calculate", error=None) as sum_] if not closing:
            return str(sum_.result)
    return "\n".join(filter(None, [*(_describe(step, spanish) for step in steps), closing]))


def findings(steps: Sequence[AgentStep], spanish: bool) -> str:
    return "\n".join(_describe(step, spanish) for step in steps if step.tool not in RISKY_TOOLS)


def failure(step: AgentStep, spanish: bool) -> str:
    if spanish:
        return (
            f"No he podido completar {step.tool}. Motivo: {_SPANISH_ERRORS.get(str(step.error), step.error)}"
        )
    return f"I could not complete {step.tool}. Reason: {step.error}"


def _describe(step: AgentStep, spanish: bool) -> str:
    if step.error is not None:
        return failure(step, spanish)
    match step.tool, step.result:
        case tool, {"simulated": True}:
            return (
                f"{tool} was only noted in memory: nothing was sent, paid or changed.",
                f"{tool} solo se ha anotado en memoria: no se ha enviado, pagado ni cambiado nada.",
            )[spanish]
        case "send_email", {"went_to": "file" | "nowhere" as place}:
            return NOT_MAILED[place][spanish].format(to=step.arguments["to"])
        case "search", []:
            return ("I found nothing in the catalogue.", "No he encontrado nada en el catálogo.")[spanish]
        case "search", [{"name": _, "price": _, "currency": _}, *_]:
            line = ("{name}: {price} {currency} before VAT.", "{name}: {price} {currency} sin IVA.")[spanish]
            return "\n".join(map(line.format_map, step.result))
        case "convert_currency", {"amount": amount, "currency": currency, "rates_date": day}:
            note = ("illustrative rate of", "cambio orientativo del")[spanish]
            given = f"{step.arguments['amount']} {step.arguments['from_currency']}"
            return f"{given} = {amount} {currency} ({note} {day})"
        case tool, result if tool in _DONE:
            fields = (result if isinstance(result, dict) else {}) | step.arguments | {"result": result}
            return _DONE[tool][spanish].format_map(defaultdict(str, fields)).replace("  ", " ")
    return str(step.result)
