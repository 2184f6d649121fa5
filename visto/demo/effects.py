"""The simple agent's five risky tools, acting for real: mail goes out and rows change."""

import secrets
from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from agents.simple.tools import risky_tool
from agents.tools import OutcomeUnknown, ToolError
from visto.demo.models import Notification, Payment, Record
from visto_core.outbound import mail
from visto_core.outbound.errors import NoAnswer, NotSent


def send_email(to: str, subject: str, body: str) -> dict[str, Any]:
    if any(header.splitlines() != [header] for header in (to, subject)):
        raise ToolError("The address and the subject must each be one line.")
    try:
        validate_email(to)
    except ValidationError:
        raise ToolError(f"{to} is not one email address.") from None
    try:
        receipt = mail.send(subject, body, [to])
    except NotSent as error:
        raise ToolError(
            f"The mail server could not be reached or refused it ({error}), so nothing was sent."
        ) from None
    except NoAnswer:
        raise OutcomeUnknown("The mail server stopped answering. It may have taken the message.") from None
    return {"sent_to": to, "went_to": receipt.went_to.value}


def execute_payment(to: str, amount: float, currency: str) -> dict[str, Any]:
    payment = Payment.objects.create(recipient=to, amount=exact_amount(amount), currency=currency)
    return {"payment_id": payment.pk}


def write_record(content: str, record_id: str | None = None) -> dict[str, Any]:
    if record_id is None:
        record = Record.objects.create(key=f"r{secrets.randbelow(10**10):010}", content=content)
        return {"record_id": record.key, "created": True}
    _, created = Record.objects.update_or_create(key=record_id, defaults={"content": content})
    return {"record_id": record_id, "created": created}


def delete_record(record_id: str) -> dict[str, Any]:
    deleted, _ = Record.objects.filter(key=record_id).delete()
    if not deleted:
        raise ToolError(f"There is no record {record_id}.")
    return {"record_id": record_id}


def send_notification(to: str, message: str) -> dict[str, Any]:
    return {"notification_id": Notification.objects.create(recipient=to, message=message).pk}


def exact_amount(amount: float) -> Decimal:
    """Refuses what the column would round, because the approver saw the unrounded amount."""
    exact = Decimal(str(amount))
    if exact != round(exact, 2):
        raise ToolError(f"{amount} has more than two decimals.")
    return exact


EFFECT_TOOLS = tuple(
    risky_tool(function.__name__, function)
    for function in (send_email, execute_payment, write_record, delete_record, send_notification)
)
