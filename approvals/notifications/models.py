import uuid
from urllib.parse import urlsplit

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from agents.models import Call, Run
from approvals.models import Approval
from visto_core import clock
from visto_core.stored_secrets import HasSecrets, SecretField
from visto_core.visibility import Visible


class Event(models.TextChoices):
    REQUESTED = "approval.requested", _("Approval needed")
    ESCALATED = "approval.escalated", _("Approval escalated")
    EXPIRING = "approval.expiring", _("Approval about to expire")
    EXPIRED = "approval.expired", _("Approval expired")
    BLOCKED = "run.blocked", _("Run blocked")
    UNKNOWN = "call.unknown", _("Call with an unknown outcome")
    TEST = "channel.test", _("Test notification")


# These ask for a decision, so they are pointless once there is one.
ASKING = (Event.REQUESTED, Event.ESCALATED, Event.EXPIRING)


class Kind(models.TextChoices):
    EMAIL = "email", _("Email")
    APPRISE = "apprise", _("Slack, Teams and others (Apprise)")
    WEBHOOK = "webhook", _("Signed webhook")


class Channel(Visible, HasSecrets):
    name = models.CharField(_("name"), max_length=64, unique=True)
    kind = models.CharField(_("kind"), max_length=16, choices=Kind, default=Kind.EMAIL)
    # Addresses, or a URL. A URL is a secret: show `hint` instead.
    target = SecretField(blank=True)
    secret = SecretField(blank=True)
    events = models.JSONField(default=list)
    group = models.CharField(_("approver group"), max_length=150, blank=True)
    language = models.CharField(_("language"), max_length=8, choices=settings.LANGUAGES, default="en")
    enabled = models.BooleanField(_("switched on"), default=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def goes_to_people(self) -> bool:
        return self.kind == Kind.EMAIL and not self.target

    @property
    def hint(self) -> str:
        if self.kind == Kind.EMAIL or self.is_unreadable:
            return str(self.target)
        if self.kind == Kind.APPRISE:
            # Many services put a token where the host would be.
            return f"{self.target.partition('://')[0][:16]}://…"
        parts = urlsplit(self.target)
        return f"{parts.scheme}://{parts.hostname}/…"

    @property
    def event_labels(self) -> list[str]:
        return [str(Event(event).label) for event in self.events]


class DeliveryStatus(models.TextChoices):
    PENDING = "pending", _("Pending")
    SENT = "sent", _("Sent")
    PARTLY_SENT = "partly_sent", _("Sent to some")
    FILED = "filed", _("Written to a file")
    NOT_MAILED = "not_mailed", _("Not mailed")
    FAILED = "failed", _("Failed")
    DROPPED = "dropped", _("No longer needed")


class Delivery(Visible):
    """One message for one channel. It holds only ids, so erasing a run leaves nothing here."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries")
    event = models.CharField(max_length=32, choices=Event)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")
    call = models.ForeignKey(Call, models.CASCADE, null=True, related_name="+")
    approval = models.ForeignKey(Approval, models.CASCADE, null=True, related_name="+")
    person = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")

    # It stands for more events of its kind, of its run's agent: see notifications.digests.
    is_digest = models.BooleanField(default=False)

    status = models.CharField(max_length=16, choices=DeliveryStatus, default=DeliveryStatus.PENDING)
    attempts = models.PositiveSmallIntegerField(default=0)
    last_error = models.TextField(blank=True)
    # No worker may claim it sooner: another holds it, or it waits to be tried again.
    not_before = models.DateTimeField(default=clock.now)
    # When the sweeper next asks a worker to look at it.
    due_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=clock.now, db_index=True)

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="delivery_due"),
            models.Index(fields=["channel", "created_at"], name="delivery_by_channel"),
        ]

    def __str__(self) -> str:
        return f"{self.event} {self.id}"
