"""The secrets of Slack's private prompts. Each stands for one linked person's choice, once."""

from datetime import timedelta
from uuid import UUID

from django.db import IntegrityError, transaction
from django.utils.translation import gettext as _

from approvals.errors import Conflict
from approvals.notifications.models import Channel
from visto.slack.models import Link, Prompt
from visto_core import canonical, clock

LIFETIME = timedelta(minutes=5)
# Longer than a signature is good for, so that a replay finds its click.
_KEPT = timedelta(hours=1)


def remember(
    secret: str,
    link: Link,
    channel: Channel,
    *,
    clicker: str,
    at: str,
    approval: UUID,
    digest: str,
    choice: str,
) -> None:
    """Raises Conflict if this click has had its prompt."""
    Prompt.objects.filter(created_at__lt=clock.now() - _KEPT).delete()
    try:
        with transaction.atomic():
            Prompt.objects.create(
                fingerprint=canonical.sha256(secret),
                link=link,
                channel=channel,
                clicker=clicker,
                clicked_at=at,
                approval=approval,
                digest=digest,
                choice=choice,
            )
    except IntegrityError:
        raise Conflict(_("Visto has had this click before.")) from None


def spend(secret: str, channel: Channel, clicker: str) -> Prompt | None:
    """Return the prompt that has this secret, unless it is another's, used or too old."""
    theirs = Prompt.objects.filter(pk=canonical.sha256(secret), channel=channel, clicker=clicker)
    if not theirs.filter(is_used=False, created_at__gt=clock.now() - LIFETIME).update(is_used=True):
        return None
    return theirs.select_related("link__person").first()
