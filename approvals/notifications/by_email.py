import re
import smtplib

from django.core.exceptions import ValidationError
from django.core.mail import EmailMessage
from django.core.validators import validate_email
from django.utils.translation import gettext as _

from approvals.notifications.messages import Message, NotSent
from approvals.notifications.models import Delivery


def clean(target: str) -> str:
    """Addresses, however they were separated. None at all means the people who may decide."""
    addresses = list(dict.fromkeys(re.findall(r"[^\s,;]+", target)))
    for address in addresses:
        try:
            validate_email(address)
        except ValidationError:
            raise ValidationError(_("%(text)s is not an email address.") % {"text": address}) from None
    return ", ".join(addresses)


def send(delivery: Delivery, message: Message) -> None:
    mail = EmailMessage(
        f"[Visto] {message.title}",
        "\n\n".join([*message.lines, message.url]) + "\n",
        to=[delivery.person.email] if delivery.person else delivery.channel.target.split(", "),
        headers={"Auto-Submitted": "auto-generated"},
    )
    try:
        if not mail.send():
            raise NotSent("No recipient")
    except smtplib.SMTPResponseException as error:
        raise NotSent(f"SMTP {error.smtp_code}") from None
