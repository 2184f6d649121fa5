import uuid
from urllib.parse import urlsplit

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from agents.models import Call, Run
from approvals.models import Approval
from policies.models import PolicyVersion
from visto_core import clock
from visto_core.actors import Actor, Permission
from visto_core.personal_data import own, personal
from visto_core.stored_secrets import HasSecrets, SecretField
from visto_core.teams.models import OfATeam
from visto_core.visibility import Visible


class Event(models.TextChoices):
    REQUESTED = "approval.requested", _("Approval needed")
    ESCALATED = "approval.escalated", _("Approval escalated")
    EXPIRING = "approval.expiring", _("Approval about to expire")
    EXPIRED = "approval.expired", _("Approval expired")
    UNREACHABLE = "approval.unreachable", _("Approval that nobody can give")
    APPROVED = "approval.approved", _("Call approved")
    REJECTED = "approval.rejected", _("Call rejected")
    BLOCKED = "run.blocked", _("Run blocked")
    FINISHED = "run.finished", _("Run finished")
    CALL_FINISHED = "call.finished", _("End of a call that Visto was to run once approved")
    UNKNOWN = "call.unknown", _("Call with an unknown outcome")
    CONTRADICTED = "call.contradicted", _("Report that contradicts the record")
    POLICY_CHANGED = "policy.changed", _("Policy changed")
    PROPOSED = "proposal.opened", _("Change proposed")
    CHECKPOINT = "audit.checkpoint", _("Checkpoint of the audit log")
    NO_CHECKPOINT = "audit.checkpoint_failed", _("The audit log got no checkpoint")
    TEST = "channel.test", _("Test notification")
    UPDATED = "message.updated", _("Update of a Slack message")


# These ask for a decision, so they are pointless once there is one.
ASKING = (Event.REQUESTED, Event.ESCALATED, Event.EXPIRING)
# These have no tick of their own, so that nobody hears only the good news.
COMES_WITH: dict[str, Event] = {Event.NO_CHECKPOINT: Event.CHECKPOINT, Event.CONTRADICTED: Event.UNKNOWN}
# What a channel can tick.
OFFERED = tuple(event for event in Event if event not in (*COMES_WITH, Event.TEST, Event.UPDATED))
# What a new channel has ticked: the events that need somebody's attention.
USUAL = (
    *ASKING,
    Event.EXPIRED,
    Event.UNREACHABLE,
    Event.BLOCKED,
    Event.UNKNOWN,
    Event.POLICY_CHANGED,
    Event.PROPOSED,
)
# As many as there are runs, so they wait behind all others.
BULK = Event.FINISHED


class Kind(models.TextChoices):
    EMAIL = "email", _("Email")
    SLACK = "slack", _("Slack, with buttons to decide")
    APPRISE = "apprise", _("Slack, Teams and others (Apprise)")
    WEBHOOK = "webhook", _("Signed webhook")


class Channel(OfATeam, HasSecrets):
    seen_with = Permission.MANAGE

    name = models.CharField(_("name"), max_length=64, unique=True)
    kind = models.CharField(_("kind"), max_length=16, choices=Kind, default=Kind.EMAIL)
    # Addresses, a Slack channel's ID, or a URL. A URL is a secret: show `hint` instead.
    target = SecretField(blank=True)
    # What signs a webhook. Of Slack: the app's signing secret or, for Socket Mode, its app-level token.
    secret = SecretField(blank=True)
    # A Slack app's bot token.
    token = SecretField(blank=True, default="")
    events = models.JSONField(default=list)
    group = models.CharField(_("approver group"), max_length=150, blank=True)
    language = models.CharField(_("language"), max_length=8, choices=settings.LANGUAGES, default="en")
    enabled = models.BooleanField(_("switched on"), default=True)
    # No attempt has reached anybody since then.
    failing_since = models.DateTimeField(null=True, editable=False)
    # The error of the last of those. It is empty for mail that had no server to go to.
    problem = models.TextField(blank=True, default="", db_default="", editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def goes_to_people(self) -> bool:
        return self.kind == Kind.EMAIL and not self.target

    @property
    def uses_a_socket(self) -> bool:
        return self.kind == Kind.SLACK and str(self.secret).startswith("xapp-")

    @property
    def has_a_url(self) -> bool:
        return self.kind in (Kind.APPRISE, Kind.WEBHOOK)

    @property
    def hint(self) -> str:
        if not self.has_a_url or self.is_unreadable:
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
    """One message for one channel. It holds none of a run's content, unless a receiver's error quotes it."""

    seen_with, team_path = Permission.MANAGE, "channel__team"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries")
    event = models.CharField(max_length=32, choices=Event)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")
    call = models.ForeignKey(Call, models.CASCADE, null=True, related_name="+")
    approval = models.ForeignKey(Approval, models.CASCADE, null=True, related_name="+")
    person = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    policy_version = models.ForeignKey(
        PolicyVersion, models.PROTECT, null=True, related_name="+", db_index=False
    )
    # What the rows may no longer say when it is sent: who decided, or a checkpoint.
    facts = own(models.JSONField(null=True))

    # It stands for more events of its kind, of its run's agent: see notifications.digests.
    is_digest = models.BooleanField(default=False)
    # Of a request in Slack, where its message is: the conversation and the `ts`.
    posted_as = own(models.TextField(blank=True, default=""))

    status = models.CharField(max_length=16, choices=DeliveryStatus, default=DeliveryStatus.PENDING)
    attempts = models.PositiveSmallIntegerField(default=0)
    last_error = personal(models.TextField(blank=True))
    # No worker may claim it sooner: another holds it, or it waits to be tried again.
    not_before = models.DateTimeField(default=clock.now)
    # When the sweeper next asks a worker to look at it.
    due_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=clock.now, db_index=True)

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="delivery_due"),
            models.Index(fields=["channel", "created_at"], name="delivery_by_channel"),
            models.Index(
                fields=["due_at"],
                condition=Q(due_at__isnull=False) & ~Q(event=BULK),
                name="delivery_due_first",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.event} {self.id}"

    @classmethod
    def within_teams_of(cls, actor: Actor) -> Q:
        # A channel with no team hears of every team.
        return Q(channel__team__in=actor.teams)

    @property
    def teams_concerned(self) -> set[str | None]:
        """None stands for what has no team."""
        if about := self.run or self.policy_version:
            return {about.team_name}
        return set((self.facts or {}).get("teams", [None]))


class CheckpointSchedule(Visible):
    """When channels were last sent a checkpoint: one row. See approvals.upkeep.checkpoint_schedule."""

    seen_with = None

    sent_at = models.DateTimeField(null=True)
    # Until then, a worker is verifying the chain for the next one.
    claimed_until = models.DateTimeField(default=clock.now)

    def __str__(self) -> str:
        return str(self.sent_at)
