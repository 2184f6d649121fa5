"""Calls of tools."""

import json
import uuid
from typing import Any

from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _

from agents import stored_facts
from agents.models.agents import Agent
from agents.models.runs import Run, RunData
from agents.stored_facts import StoredFacts
from audit.log import Subject
from policies import versions
from policies.engine.money import ZERO
from policies.engine.violations import is_the_baselines
from policies.format.definition import AgentPolicy
from policies.models import PolicyVersion
from visto_core import canonical, clock, large_json
from visto_core.personal_data import own, personal, personal_id

models.CharField.register_lookup(Lower)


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
    tool_call_id = personal_id(models.CharField(max_length=255))
    tool = own(models.CharField(_("tool"), max_length=128))
    # Canonical JSON as text, because jsonb rewrites numbers.
    arguments_json = personal(models.TextField(), erased="{}")
    # A guess at the arguments can be tested against it, so only `public_digest` leaves Visto.
    digest = own(models.CharField(max_length=64))
    # With the run and `tool_call_id`, this is the call's identity.
    asked_digest = own(models.CharField(max_length=64))
    # Random if its run redacts anything. It goes into every digest that is shown, and is never shown itself.
    salt = own(models.CharField(max_length=64, blank=True, default="", db_default=""))
    # The arguments as the agent asked them, once a person has edited them.
    asked_json = personal(models.TextField(blank=True))
    reason = personal(models.TextField(_("reason"), blank=True))

    status = models.CharField(_("status"), max_length=16, choices=CallStatus)
    policy_version = models.ForeignKey(
        PolicyVersion, models.PROTECT, null=True, related_name="+", db_index=False
    )
    # Versions are never deleted, and a constraint would have read every call when this was added.
    baseline_version = models.ForeignKey(
        PolicyVersion, models.DO_NOTHING, null=True, related_name="+", db_index=False, db_constraint=False
    )
    # The last refusal or hold, in its audit form, and what the agent is told about it.
    violation_json = personal(models.TextField(blank=True), is_record=True)
    message = personal(models.TextField(blank=True))
    # What it was judged on: see agents.stored_facts. Its agent is never shown them.
    facts_json = personal(models.TextField(blank=True, default="", db_default=""), is_record=True)
    # An unknown tool, or arguments that break its schema. Null where the tools are not known.
    hallucinated = models.BooleanField(null=True)
    was_held = models.BooleanField(default=False)
    # The violation was only observed, and the call went ahead.
    was_observed = models.BooleanField(default=False)

    # It is for an upstream, so Visto sends it, though its run's runtime runs other tools. See `visto_runs`.
    visto_sends = models.BooleanField(default=False, db_default=False)
    # Digests of the server that it is meant for, and of its session there. An approval holds for no other.
    destination = own(models.CharField(max_length=64, blank=True, default="", db_default=""))
    session = own(models.CharField(max_length=64, blank=True, default="", db_default=""))
    # Visto sends it once it is approved, with nobody asking. A worker next tries to at `send_at`.
    then_run = models.BooleanField(default=False, db_default=False)
    send_at = models.DateTimeField(null=True)

    attempt = own(models.CharField(max_length=64, blank=True))
    result_json = personal(models.TextField(blank=True))
    error = personal(models.TextField(_("error"), blank=True))
    # How Visto made the error or else the message, if it did: see visto_core.sentences.
    recipe_json = personal(models.TextField(blank=True, default="", db_default=""))
    # Of a failed call: it was not sent, was settled so, or was reported so. Any other may have acted.
    did_not_run = models.BooleanField(default=False, db_default=False)
    # Its runtime knows that the tool asked a model, so the result may be that model's words.
    by_model = models.BooleanField(default=False, db_default=False)
    cost_usd = models.DecimalField(_("cost (USD)"), max_digits=24, decimal_places=9, default=ZERO)
    tokens = models.BigIntegerField(default=0)
    # What a live call reserved when it was judged, for backtests. Earlier releases did not keep it.
    asked_cost_usd = models.DecimalField(max_digits=24, decimal_places=9, null=True)
    asked_tokens = models.BigIntegerField(null=True)
    # What a failure cost until a person settled it as not run, for backtests.
    failed_cost_usd = models.DecimalField(max_digits=24, decimal_places=9, null=True)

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
        return large_json.loads(self.arguments_json)

    @property
    def asked_arguments(self) -> dict[str, Any]:
        return large_json.loads(self.asked_json or self.arguments_json)

    @property
    def visto_runs(self) -> bool:
        """Whether Visto runs the tool. Nobody else is then told to go, or can report."""
        return self.visto_sends or self.run.visto_runs_tools

    @property
    def may_start(self) -> bool:
        """Whether its run still lets it. One that Visto sends unasked outlives its run's completion."""
        return self.run.is_open or (self.then_run and self.run.keeps_calls_that_visto_sends)

    @property
    def was_edited(self) -> bool:
        return self.digest != self.asked_digest

    @property
    def result(self) -> Any:
        return large_json.loads(self.result_json) if self.result_json else None

    @property
    def facts(self) -> StoredFacts:
        return stored_facts.loads(self.facts_json)

    @property
    def public_digest(self) -> str:
        """What the API, the pages and the audit log call its digest."""
        return canonical.sha256(self.salt + self.digest) if self.salt else self.digest

    @property
    def shown_digest(self) -> str:
        """What a vote must name. It is `public_digest` until the facts that an approver sees have changed."""
        changes = self.facts.changes
        return canonical.sha256(f"{self.public_digest} {changes}") if changes else self.public_digest

    @property
    def ran(self) -> bool | None:
        """Whether the tool ran. It is None while that is still open, or not known."""
        if self.status in REPORTED:
            return not self.did_not_run
        if self.status in STOPPED and not self.run.restored_at:
            return False
        return None

    @property
    def may_have_acted_and_failed(self) -> bool:
        """Whether it is a live call that failed, and is not known to have done nothing."""
        return bool(self.live_agent_id) and self.status == CallStatus.FAILED and not self.did_not_run

    @property
    def violation(self) -> dict[str, Any] | None:
        return json.loads(self.violation_json or "null")

    @property
    def is_behind_a_prompt(self) -> bool:
        """Whether its runtime was told to start it only on the requester's yes."""
        return bool(self.violation and self.violation.get("prompted"))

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
    def judged_by(self) -> tuple[AgentPolicy, ...]:
        """The policies that last judged it: the baseline, if there was one, and then its agent's."""
        if self.policy_version_id is None:
            return ()
        return versions.load_all(self.baseline_version_id, self.policy_version_id)

    @property
    def versions_on_record(self) -> dict[str, Any]:
        assert self.policy_version_id
        return versions.on_record(self.baseline_version_id, self.policy_version_id)

    @property
    def summarized_by(self) -> AgentPolicy:
        """The policy whose `summaries` word it. A team does not word what the baseline asks about."""
        if self.baseline_version_id and is_the_baselines(self.violation):
            return versions.load(self.baseline_version_id)
        return self.run.agent.current_policy

    @property
    def subject(self) -> Subject:
        return Subject(agent=self.run.agent.name, run=str(self.run_id), call=str(self.id), tool=self.tool)
