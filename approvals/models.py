import uuid
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from pydantic import TypeAdapter

from agents.models import NEW, REPORTED, Agent, Call, Run, RunData
from approvals.grants.models import Grant
from approvals.storage import statements
from policies.format.definition import ApprovalTerms, freshest_login
from visto_core import clock
from visto_core.actors import Actor
from visto_core.personal_data import own, personal, personal_copy
from visto_core.visibility import Visible

_DEMANDS = TypeAdapter(dict[str, ApprovalTerms])
# They are frozen, few, and slow to validate.
_terms = lru_cache(maxsize=1024)(ApprovalTerms)


class ApprovalStatus(models.TextChoices):
    PENDING = "pending", _("Pending")
    APPROVED = "approved", _("Approved")
    REJECTED = "rejected", _("Rejected")
    EXPIRED = "expired", _("Expired")
    CANCELLED = "cancelled", _("Cancelled")


DECIDED = (ApprovalStatus.APPROVED, ApprovalStatus.REJECTED)
_LAPSED = (ApprovalStatus.EXPIRED, ApprovalStatus.CANCELLED)
# What operators were asked, less what a requester took from them by declining.
OF_OPERATORS = Q(only_requester=False) & (Q(confirmed=None) | Q(confirmed=True))


class Asking(models.TextChoices):
    """How a runtime can ask the person whom its run acts for."""

    # It shows the question, and sends the answer. A requester with an account can also use the page.
    RELAY = "relay"
    # It cannot ask, so only the page is left.
    PAGE = "page"
    # It prompts after `allow`, and starts the tool only on a yes.
    PROMPT = "prompt"
    # It cannot ask, and acts on no answer that came another way.
    NEVER = "never"


class Approval(RunData):
    """The question that a held call puts to people. It changes only under its run's lock."""

    team_path = "call__run__agent__team"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    call = models.OneToOneField(Call, models.CASCADE, related_name="approval")
    status = models.CharField(
        _("status"), max_length=16, choices=ApprovalStatus, default=ApprovalStatus.PENDING
    )
    created_at = models.DateTimeField(_("asked"), default=clock.now, db_index=True)
    # The terms of each rule that asks: see PolicyViolationError.demands.
    demands_json = own(models.JSONField(default=dict))
    expires_at = models.DateTimeField(_("expires"))
    # After this a rule would refuse the call, approved or not, unless its run looks something up again.
    stale_at = models.DateTimeField(null=True)
    decided_at = models.DateTimeField(_("decided"), null=True)
    decided_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", verbose_name=_("decided by")
    )
    comment = personal(models.TextField(_("comment"), blank=True))
    # Of the last edit. Its author need not be among the voters.
    edited_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False
    )
    edit_comment = personal(models.TextField(blank=True))
    # The last one that was given with it.
    grant = models.ForeignKey(Grant, models.SET_NULL, null=True, related_name="+", db_index=False)
    # Of a rejection: it holds for the rest of the run.
    is_final = models.BooleanField(default=False, db_default=False)
    # Of the requester: how they can be asked, and their answer to the call as it now stands.
    asking = own(models.CharField(max_length=8, choices=Asking, default="page", db_default="page"))
    confirmed = models.BooleanField(null=True)
    # No operator is asked. It follows the demands.
    only_requester = models.BooleanField(default=False, db_default=False)
    # Only the requester's answer is missing.
    operators_done = models.BooleanField(default=False, db_default=False)
    # What has been said while it waits, and when there is more to say: see notifications.reminders.
    reminded = models.BooleanField(default=False)
    escalated_to = own(models.JSONField(default=list))
    notice_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = _("approval")
        verbose_name_plural = _("approvals")
        constraints = [
            models.CheckConstraint(
                condition=Q(status=ApprovalStatus.PENDING, decided_at=None, decided_by=None)
                | Q(status__in=DECIDED, decided_at__isnull=False, decided_by__isnull=False)
                | Q(status__in=DECIDED, decided_at__isnull=False, confirmed__isnull=False)
                | Q(status__in=_LAPSED, decided_at__isnull=False, decided_by=None),
                name="approval_fits_its_answer",
            )
        ]
        indexes = [
            models.Index(fields=["status", "expires_at"], name="approval_inbox"),
            models.Index(fields=["notice_at"], condition=Q(notice_at__isnull=False), name="approval_notice"),
        ]

    def __str__(self) -> str:
        return self.call.tool

    def refresh_from_db(self, *args: Any, **kwargs: Any) -> None:
        vars(self).pop("voters", None)
        super().refresh_from_db(*args, **kwargs)

    @classmethod
    def for_call(cls, call: Call) -> "Approval":
        """A locked call's approval or, if it has none, a new one that is not stored yet."""
        if not Call.approval.is_cached(call):
            stored = statements.approval_of(cls, call.pk) if call.was_held else None
            (stored or cls(status=NEW, created_at=clock.now())).call = call
        return call.approval

    @property
    def run(self) -> Run:
        return self.call.run

    def plan_notice(self) -> None:
        self.notice_at = None
        if self.status == ApprovalStatus.PENDING:
            reminders = [] if self.reminded else [self.reminds_at]
            self.notice_at = min([*reminders, *(at for at, _group in self.escalations)], default=None)

    @property
    def demands(self) -> dict[str, ApprovalTerms]:
        return {rule: _terms(**terms) for rule, terms in self.demands_json.items()}

    @demands.setter
    def demands(self, demands: dict[str, ApprovalTerms]) -> None:
        self.demands_json = _DEMANDS.dump_python(demands, mode="json", exclude_none=True)
        is_theirs = bool(demands) and all(terms.by for terms in demands.values())
        # Before a prompt, a call waits only after an edit or a restore, and then for an operator.
        self.only_requester = is_theirs and self.asking != Asking.PROMPT

    @property
    def wants_requester(self) -> bool:
        return any(terms.by for terms in self.demands.values())

    @property
    def awaits_requester(self) -> bool:
        """Whether it cannot be approved until they answer. A runtime's own prompt comes after that."""
        return self.wants_requester and not self.confirmed and self.asking != Asking.PROMPT

    @property
    def decider(self) -> str:
        """Who gave the last word on a request that was approved or rejected."""
        return str(self.decided_by or gettext("The requester"))

    def word_to_the_agent(self) -> str:
        """Give the message of the call once it is approved. Only an editor's comment is for the agent."""
        if not self.call.was_edited:
            return ""
        told = "An operator changed the arguments. These are the approved ones."
        return f"{told} Their comment: {self.edit_comment}" if self.edit_comment else told

    @cached_property
    def voters(self) -> list[Actor]:
        """In the order of their votes, and read once."""
        if "votes" in getattr(self, "_prefetched_objects_cache", ()):
            return [vote.person.actor for vote in self.votes.all()]
        # Nearly always there is none yet.
        if not statements.has_votes(self.pk):
            return []
        return [vote.person.actor for vote in self.votes.select_related("person")]

    @property
    def time_allowed(self) -> timedelta:
        """For people to decide, and then for the agent to act."""
        lengths = [terms.expires_after for terms in self.demands.values() if terms.expires_after]
        return min(lengths, default=self.call.run.agent.current_policy.expires_after)

    @property
    def fresh_login(self) -> timedelta | None:
        """How old an approver's login may be."""
        return freshest_login(self.demands.values())

    @property
    def runs_out_at(self) -> datetime:
        """The last moment at which an approval is of any use, as things stand."""
        return min(self.expires_at, self.stale_at or self.expires_at)

    @property
    def is_stale(self) -> bool:
        return self.stale_at is not None and self.stale_at < clock.now()

    @property
    def reminds_at(self) -> datetime:
        return self.expires_at - min(self.time_allowed / 4, timedelta(hours=1))

    @property
    def escalations(self) -> list[tuple[datetime, str]]:
        """When each group that has not been told yet joins in."""
        return [
            (self.created_at + terms.escalate_after, terms.escalate_to)
            for terms in self.demands.values()
            if terms.escalate_after and terms.escalate_to and terms.escalate_to not in self.escalated_to
        ]

    @property
    def why_cancelled(self) -> str:
        if self.call.status in REPORTED:
            return gettext("The agent has reported that this call ran before the backup was restored.")
        return gettext("This request was cancelled when its run closed.")

    @property
    def url(self) -> str:
        return f"{settings.PUBLIC_URL}/admin/approvals/{self.id}/"


class Vote(RunData):
    """One person's yes to the call as it now stands. An edit removes it."""

    team_path = "approval__call__run__agent__team"

    approval = models.ForeignKey(Approval, models.CASCADE, related_name="votes", db_index=False)
    person = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    comment = personal(models.TextField(blank=True))
    # The `show` values of the call's facts, as they stood for this vote.
    shown_json = personal(models.TextField(blank=True, default="", db_default=""))
    created_at = models.DateTimeField(auto_now_add=True)
    # The ids of the calls that they vouch for, each with its rules' keys: see review.vouching.
    trusted = own(models.JSONField(default=dict, db_default={}))

    class Meta:
        ordering = ["created_at"]
        constraints = [models.UniqueConstraint(fields=["approval", "person"], name="one_vote_a_person")]

    def __str__(self) -> str:
        return str(self.person)

    @property
    def call(self) -> Call:
        return self.approval.call

    @property
    def run(self) -> Run:
        return self.approval.run


class FinalRejection(Visible):
    """A tool and arguments that a run may not ask for again: see review.final_rejections."""

    seen_with = None

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    key = personal_copy(models.CharField(max_length=64))
    approval = models.ForeignKey(Approval, models.CASCADE, related_name="+", db_index=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_final_rejection_a_call")]

    def __str__(self) -> str:
        return self.key


class FactUse(Visible):
    """A call that was let go has used a fact up: see approvals.storage.fact_turns."""

    seen_with = None

    # A keyed digest of the fact, so erasure can leave it.
    key = models.BigIntegerField(db_index=True)
    call = models.ForeignKey(Call, models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return str(self.key)


class PutOff(Visible):
    """An approved call that has lacked a fact: see approvals.facts.putting_off."""

    seen_with = None

    call = models.ForeignKey(Call, models.CASCADE, related_name="+")
    # A digest of another id under which it was asked for. The first row has none.
    asked_as = personal_copy(models.CharField(max_length=64, blank=True))

    def __str__(self) -> str:
        return self.asked_as


class TakenBackLogin(Visible):
    """A person's login as an agent ended against its holder's will: see approvals.sending.approved_calls."""

    seen_with = None

    # A constraint would lock the person and the agent at the commit, which is after the audit chain.
    person = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_constraint=False
    )
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_constraint=False, db_index=False)
    at = models.DateTimeField()

    def __str__(self) -> str:
        return str(self.pk)


class Heartbeat(Visible):
    """See approvals.upkeep.heartbeat."""

    at = models.DateTimeField()

    class Meta:
        db_table = "approvals_pulse"

    def __str__(self) -> str:
        return self.at.isoformat()
