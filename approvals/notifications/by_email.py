import re

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.utils.translation import gettext as _

from approvals.notifications.messages import Message, Receipt
from approvals.notifications.models import Delivery, DeliveryStatus
from visto_core.outbound import mail

_STATUSES = {
    mail.Destination.SERVER: DeliveryStatus.SENT,
    mail.Destination.FILE: DeliveryStatus.FILED,
    mail.Destination.NOWHERE: DeliveryStatus.NOT_MAILED,
}


def clean(target: str) -> str:
    """Addresses, however they were separated. None at all means the people who may decide."""
    addresses = list(dict.fromkeys(re.findall(r"[^\s,;]+", target)))
    for address in addresses:
        try:
            validate_email(address)
        except ValidationError:
            raise ValidationError(_("%(text)s is not an email address.") % {"text": address}) from None
    return ", ".join(addresses)


def send(delivery: Delivery, message: Message) -> Receipt:
    receipt = mail.send(
        f"[Visto] {message.title}",
        "\n\n".join([*message.lines, message.url]) + "\n",
        [delivery.person.email] if delivery.person else delivery.channel.target.split(", "),
        {"Auto-Submitted": "auto-generated"},
    )
    if receipt.refused:
        # It is not tried again, since the others would get it twice.
        return Receipt(DeliveryStatus.PARTLY_SENT, ", ".join(receipt.refused))
    return Receipt(_STATUSES[receipt.went_to])
