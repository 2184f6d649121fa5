import json
import uuid
from typing import Any

from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce, Lower
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from agents.hosted.models import HttpTool, ModelSetup  # noqa: F401  (Django finds models through this module)
from audit.log import Subject
from policies import versions
from policies.definition import AgentPolicy
from policies.models import Policy, PolicyVersion
from policies.money import ZERO
from visto_core import canonical, clock
from visto_core.actors import Actor, Permission
from visto_core.visibility import Visible

models.CharField.register_lookup(Lower)


class Agent(Visible):
    seen_with, owner = Permission.READ, "pk"

    name = models.CharField(
        _("name"),
        max_length=64,
        unique=True,
        validators=[RegexValidator(r"\A\w[\w.-]*\Z", _("Use letters, digits and . _ - only."))],
    )
    policy = models.ForeignKey(Policy, models.PROTECT, related_name="+", verbose_name=_("policy"))
    # A name in agents.registry for a hosted agent; empty for an external one.
    program = models.CharField(_("program"), max_length=64, blank=True)
    description = models.CharField(_("description"), max_length=200, blank=True)
    created_at = models.DateTimeField(_("created"), auto_now_add=True)
    # A running total of today's cost: see agents.usage.
    spend_key = models.CharField(max_length=64, blank=True)
    spend_usd = models.DecimalField(max_digits=24, decimal_places=9, default=ZERO)
    # Not stored: whether this instance has already checked that total.
    spend_is_fresh = False
    # Not stored: set by agents.lookups, and so on the agent of a locked run.
    is_paused: bool

    class Meta:
        verbose_name = _("agent")
        verbose_name_plural = _("agents")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def actor(self) -> Actor:
        return Actor.agent(self.pk, self.name)

    @property
    def current_policy(self) -> AgentPolicy:
        return versions.load(self.policy.current_id)


class Pause(Visible):
    """While this row exists its agent, or with none every agent, is refused."""

    seen_with = Permission.READ

    agent = models.OneToOneField(Agent, models.CASCADE, null=True, related_name="pause")
    by = models.CharField(max_length=160)
    since = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(Coalesce("agent", 0), name="one_pause_for_all")]

    def __str__(self) -> str:
        return str(self.agent or "*")


class Credential(Visible):
    """A bearer token, of which only a digest and the first characters are kept."""

    digest = models.CharField(max_length=64, unique=True)
    prefix = models.CharField(_("starts with"), max_length=16)
    created_at = models.DateTimeField(_("created"), auto_now_add=True)
    revoked_at = models.DateTimeField(_("revoked"), null=True, blank=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.prefix}…"


class ApiKey(Credential):
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="keys")

    class Meta:
        verbose_name = _("key")
        verbose_name_plural = _("keys")
        ordering = ["-created_at"]


class Origin(models.TextChoices):
    LIVE = "live", _("Live")
    IMPORTED = "imported", _("Imported")
    EVALUATION = "evaluation", _("Evaluation")


class RunStatus(models.TextChoices):
    RUNNING = "running", _("Running")
    WAITING = "waiting", _("Waiting")
    COMPLETED = "completed", _("Completed")
    FAILED = "failed", _("Failed")
    BLOCKED = "blocked", _("Blocked")
    CANCELLED = "cancelled", _("Cancelled")


# The status of a run, call or approval that has not been stored yet.
NEW = ""
OPEN = (RunStatus.RUNNING, RunStatus.WAITING)
CLOSED = (RunStatus.COMPLETED, RunStatus.FAILED, RunStatus.BLOCKED, RunStatus.CANCELLED)


class RunData(Visible):
    """Part of a run. It reaches people only through agents.masking."""

    seen_with = Permission.READ
    run: Any

    class Meta:
        abstract = True


class Run(RunData):
    owner = "agent"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    agent = models.ForeignKey(
        Agent, models.PROTECT, related_name="runs", db_index=False, verbose_name=_("agent")
    )
    origin = models.CharField(_("origin"), max_length=16, choices=Origin, default=Origin.LIVE)
    # A worker drives it, and says when it is over.
    visto_plans = models.BooleanField(default=False)
    # Visto asks for its calls and reports their results, so the agent's key can do neither.
    visto_runs_tools = models.BooleanField(default=False)
    status = models.CharField(_("status"), max_length=16, choices=RunStatus, default=RunStatus.RUNNING)
    external_id = models.CharField(_("external id"), max_length=255, blank=True)
    input = models.TextField(_("query"), blank=True)
    labels = models.JSONField(_("labels"), default=dict, blank=True)
    on_behalf_of = models.CharField(_("on behalf of"), max_length=254, blank=True)
    final_output = models.TextField(_("answer"), blank=True)
    error = models.TextField(_("error"), blank=True)
    # Every argument name that was redacted when one of its calls was judged.
    redacted = models.JSONField(default=list)
    # Whether its MaskedValue rows hold the values under those names.
    values_learnt = models.BooleanField(default=False)
    # Of a recorded or evaluated run: the task that it is a trial of, and the calls and facts expected of it.
    task = models.CharField(max_length=128, blank=True)
    expected_json = models.TextField(blank=True)
    goal_achieved = models.BooleanField(_("goal achieved"), null=True)

    # What has been spent, plus what unsettled calls have reserved.
    cost_usd = models.DecimalField(_("cost (USD)"), max_digits=24, decimal_places=9, default=ZERO)
    tokens = models.BigIntegerField(_("tokens"), default=0)
    model_requests = models.PositiveIntegerField(default=0)
    iterations = models.PositiveIntegerField(_("calls"), default=0)
    # Every write to the run or its calls advances it. approvals.fast writes only if it has not moved.
    version = models.BigIntegerField(default=0)

    # When to look at the run next: to advance one that Visto plans, or to close another if it is idle.
    due_at = models.DateTimeField(null=True)
    lease = models.PositiveIntegerField(default=0)
    lease_until = models.DateTimeField(null=True)
    lapses = models.PositiveIntegerField(default=0)

    created_at = models.DateTimeField(_("started"), default=clock.now, db_index=True)
    active_at = models.DateTimeField(default=clock.now)
    finished_at = models.DateTimeField(_("finished"), null=True)
    erased_at = models.DateTimeField(null=True)
    # It was open in a backup that was restored, so it may have gone further than it shows.
    restored_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = pgettext_lazy("noun", "run")
        verbose_name_plural = _("runs")
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "external_id"], condition=~Q(external_id=""), name="one_run_an_external_id"
            ),
            models.CheckConstraint(
                condition=(
                    Q(status__in=OPEN, origin=Origin.LIVE, finished_at=None, erased_at=None)
                    | Q(status__in=CLOSED, origin__in=Origin.values, finished_at__isnull=False)
                )
                & (Q(visto_plans=True, visto_runs_tools=True) | Q(visto_plans=False, lease_until=None)),
                name="run_fits_its_status",
            ),
        ]
        indexes = [
            models.Index(fields=["agent", "created_at"], name="run_by_agent"),
            models.Index(fields=["status", "created_at"], name="run_by_status"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="run_due"),
            models.Index(fields=["lease_until"], condition=Q(lease_until__isnull=False), name="run_leased"),
        ]

    def __str__(self) -> str:
        return str(self.id)[:8]

    @property
    def run(self) -> "Run":
        return self

    @property
    def is_open(self) -> bool:
        return self.status in OPEN

    @property
    def subject(self) -> Subject:
        return Subject(agent=self.agent.name, run=str(self.id))


class CallStatus(models.TextChoices):
    PENDING = "pending", _("Pending")
    APPROVED = "approved", _("Approved")
    RUNNING = "running", _("Running")
    SUCCEEDED = "succeeded", _("Succeeded")
    FAILED = "failed", _("Failed")
    DENIED = "denied", _("Denied")
    REJECTED = "rejected", _("Rejected")
    EXPIRED = "expired", _("Expired")
    CANCELLED = "cancelled", _("Cancelled")
    UNKNOWN = "unknown", _("Unknown")


NOT_STARTED = (CallStatus.PENDING, CallStatus.APPROVED)
UNREPORTED = (CallStatus.RUNNING, CallStatus.UNKNOWN)
REPORTED = (CallStatus.SUCCEEDED, CallStatus.FAILED)
STOPPED = (CallStatus.DENIED, CallStatus.REJECTED, CallStatus.EXPIRED, CallStatus.CANCELLED)

_LIVE = Q(live_agent__isnull=False)
_WAITS = Q(deadline__isnull=False, finished_at=None)
_BEGAN = Q(started_at__isnull=False) & ~Q(attempt="")
_OVER = Q(deadline=None, finished_at__isnull=False)
# What each status says of the other columns. It is the last guard behind approvals.lifecycle.
_LIVE_CALL = (
    Q(_WAITS, status=CallStatus.PENDING, was_held=True)
    | Q(_WAITS, status=CallStatus.APPROVED)
    | Q(_BEGAN, status=CallStatus.RUNNING, finished_at=None)
    | Q(_BEGAN, status=CallStatus.UNKNOWN, finished_at=None, deadline=None)
    | Q(_BEGAN, _OVER, status__in=REPORTED)
    | Q(_OVER, status__in=STOPPED, cost_usd=0, tokens=0) & (Q(was_held=True) | ~Q(status=CallStatus.REJECTED))
)
_RECORDED_CALL = Q(status__in=(*REPORTED, CallStatus.DENIED, CallStatus.UNKNOWN), deadline=None)


def call_digest(tool: str, arguments: Any) -> str:
    return canonical.sha256(canonical.dumps({"tool": tool, "arguments": arguments}))


class Call(RunData):
    owner = "run__agent"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    run = models.ForeignKey(Run, models.CASCADE, related_name="calls", db_index=False)
    # Set only in live runs, so that limits and `once` can look across them by one index.
    live_agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="+", db_index=False)
    number = models.PositiveIntegerField(_("step"))
    tool_call_id = models.CharField(max_length=255)
    tool = models.CharField(_("tool"), max_length=128)
    # Canonical JSON as text, because jsonb rewrites numbers.
    arguments_json = models.TextField()
    digest = models.CharField(max_length=64)
    # With the run and `tool_call_id`, this is the call's identity.
    asked_digest = models.CharField(max_length=64)
    # The arguments as the agent asked them, once a person has edited them.
    asked_json = models.TextField(blank=True)
    reason = models.TextField(_("reason"), blank=True)

    status = models.CharField(_("status"), max_length=16, choices=CallStatus)
    policy_version = models.ForeignKey(
        PolicyVersion, models.PROTECT, null=True, related_name="+", db_index=False
    )
    # The last refusal or hold, in its audit form, and what the agent is told about it.
    violation_json = models.TextField(blank=True)
    message = models.TextField(blank=True)
    # An unknown tool, or arguments that break its schema. Null where the tools are not known.
    hallucinated = models.BooleanField(null=True)
    was_held = models.BooleanField(default=False)
    # The violation was only observed, and the call went ahead.
    was_observed = models.BooleanField(default=False)

    attempt = models.CharField(max_length=64, blank=True)
    result_json = models.TextField(blank=True)
    error = models.TextField(_("error"), blank=True)
    cost_usd = models.DecimalField(_("cost (USD)"), max_digits=24, decimal_places=9, default=ZERO)
    tokens = models.BigIntegerField(default=0)

    # When the present status lapses: pending and approved expire, and running becomes unknown.
    deadline = models.DateTimeField(null=True)
    created_at = models.DateTimeField(_("asked"), default=clock.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = _("call")
        verbose_name_plural = _("calls")
        ordering = ["number"]
        constraints = [
            models.UniqueConstraint(fields=["run", "number"], name="one_call_a_step"),
            models.UniqueConstraint(
                fields=["run", "tool_call_id", "asked_digest"], name="one_call_an_identity"
            ),
            models.CheckConstraint(
                condition=(_LIVE & _LIVE_CALL | ~_LIVE & _RECORDED_CALL)
                & (Q(result_json="") | Q(status=CallStatus.SUCCEEDED)),
                name="call_fits_its_status",
            ),
        ]
        indexes = [
            models.Index(fields=["deadline"], condition=Q(deadline__isnull=False), name="call_deadline"),
            models.Index(fields=["created_at"], condition=Q(status="unknown"), name="call_unknown"),
            models.Index(fields=["live_agent"], condition=Q(status="pending"), name="call_pending"),
            models.Index(fields=["live_agent", "created_at"], condition=_LIVE, name="call_by_agent"),
            models.Index(
                "live_agent", Lower("tool"), "status", "finished_at", condition=_LIVE, name="call_by_tool"
            ),
        ]

    def __str__(self) -> str:
        return self.tool

    @property
    def arguments(self) -> dict[str, Any]:
        return json.loads(self.arguments_json)

    @property
    def asked_arguments(self) -> dict[str, Any]:
        return json.loads(self.asked_json or self.arguments_json)

    @property
    def was_edited(self) -> bool:
        return self.digest != self.asked_digest

    @property
    def result(self) -> Any:
        return json.loads(self.result_json) if self.result_json else None

    @property
    def violation(self) -> dict[str, Any] | None:
        return json.loads(self.violation_json or "null")

    @property
    def stopped_by(self) -> dict[str, Any] | None:
        return self.violation if self.status in (CallStatus.PENDING, CallStatus.DENIED) else None

    @property
    def observed(self) -> dict[str, Any] | None:
        return self.violation if self.was_observed else None

    @property
    def version_number(self) -> int | None:
        return versions.number(self.policy_version_id) if self.policy_version_id else None

    @property
    def subject(self) -> Subject:
        return Subject(agent=self.run.agent.name, run=str(self.run_id), call=str(self.id), tool=self.tool)


class ArgumentKey(Visible):
    """A digest of one argument of a live call, with its name and agent: see agents.argument_index."""

    seen_with = None

    pk = models.CompositePrimaryKey("key", "run", "tool", "call")
    key = models.BigIntegerField()
    # No constraints, whose checks would cost more than the rows.
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    # In lower case.
    tool = models.CharField(max_length=128)
    call = models.ForeignKey(Call, models.CASCADE, related_name="+", db_constraint=False)

    def __str__(self) -> str:
        return str(self.key)


class MaskedValue(Visible):
    """A value that stood under a redacted name in this run: see agents.masking."""

    seen_with = None

    run = models.ForeignKey(Run, models.CASCADE, related_name="masked_values", db_index=False)
    digest = models.CharField(max_length=64)
    value = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "digest"], name="one_row_a_masked_value")]

    def __str__(self) -> str:
        return self.digest


class Turn(RunData):
    """The calls that a hosted planner proposed together. Stored first, so a resume never plans them again."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="turns", db_index=False)
    number = models.PositiveIntegerField()
    proposals_json = models.TextField()
    # What a model said, as it must be quoted back to it.
    message_json = models.TextField(blank=True)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="one_turn_a_number")]

    def __str__(self) -> str:
        return f"{self.run}/{self.number}"


class Spend(RunData):
    """The cost of one request to a model."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="spends", db_index=False)
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="+", db_index=False)
    key = models.CharField(max_length=255)
    cost_usd = models.DecimalField(max_digits=24, decimal_places=9)
    tokens = models.BigIntegerField()
    created_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_spend_a_key")]
        indexes = [models.Index(fields=["agent", "created_at"], name="spend_by_agent")]

    def __str__(self) -> str:
        return self.key
