"""Grants, their uses, and the one definition of when a grant is live."""

import json
import uuid
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Case, F, Q, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from agents.models import CLOSED, Agent, Call, Run, RunData
from approvals.grants.terms import GrantTerms, Scope
from policies.models import IS_THE_BASELINE, Policy, PolicyVersion
from visto_core import clock
from visto_core.personal_data import own, personal
from visto_core.visibility import Visible


class GrantStatus(models.TextChoices):
    LIVE = "live", pgettext_lazy("grant", "Live")
    REVOKED = "revoked", pgettext_lazy("grant", "Revoked")
    RESTORED = "restored", _("Ended by a restore")
    USED_UP = "used_up", pgettext_lazy("grant", "Used up")
    EXPIRED = "expired", pgettext_lazy("grant", "Expired")
    RUN_CLOSED = "run_closed", _("Ended with its run")
    ERASED = "erased", _("Ended by an erasure")
    POLICY_CHANGED = "policy_changed", _("Ended by a change of policy")


# For grants that were read `with_status`.
IS_LIVE = Q(status=GrantStatus.LIVE)


class Grant(RunData):
    """One person's vote, cast in advance, for later calls like the one that they approved."""

    team_path = "agent__team"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    # The approved call. The grant is masked and erased as part of that call's run.
    call = models.ForeignKey(Call, models.CASCADE, related_name="+")
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="+", db_index=False)
    given_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+", db_index=False)
    policy_version = models.ForeignKey(PolicyVersion, models.PROTECT, related_name="+", db_index=False)
    baseline_version = models.ForeignKey(
        PolicyVersion, models.DO_NOTHING, null=True, related_name="+", db_index=False, db_constraint=False
    )
    # The names of the rules that asked, which are all that it answers.
    rules = own(models.JSONField())

    tool = own(models.CharField(max_length=128))
    # A copy, since an approved call can be held again, and then edited.
    arguments_json = personal(models.TextField(), erased="{}")
    # The `show` values of its facts, which can change too.
    shown_json = personal(models.TextField(blank=True, default="", db_default=""))
    on_behalf_of = personal(models.CharField(max_length=254, blank=True))
    # See Call.destination.
    destination = own(models.CharField(max_length=64, blank=True))
    for_all_runs = models.BooleanField()
    vary = personal(models.JSONField(), erased=[])
    at_most_json = personal(models.TextField(), erased="{}")
    uses = models.PositiveIntegerField(null=True)
    used = models.PositiveIntegerField(default=0)

    created_at = models.DateTimeField(db_index=True)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)
    revoked_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", db_index=False
    )
    restored_at = models.DateTimeField(null=True)

    # Not stored: read by `with_status`.
    status: str

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(uses=None) | Q(used__lte=F("uses")), name="grant_within_uses")
        ]
        indexes = [models.Index(fields=["agent", "tool", "expires_at"], name="grant_for_a_call")]

    def __str__(self) -> str:
        return self.tool

    @property
    def run(self) -> Run:
        return self.call.run

    @property
    def arguments(self) -> dict[str, Any]:
        return json.loads(self.arguments_json)

    @property
    def terms(self) -> GrantTerms:
        scope = Scope.AGENT if self.for_all_runs else Scope.RUN
        lasts = self.expires_at - self.created_at
        return GrantTerms(lasts, self.uses, scope, self.vary, json.loads(self.at_most_json))

    def get_status_display(self) -> str:
        return str(GrantStatus(self.status).label)


class GrantUse(RunData):
    """A call that a grant let through."""

    team_path = "call__run__agent__team"

    call = models.OneToOneField(Call, models.CASCADE, primary_key=True, related_name="grant_use")
    grant = models.ForeignKey(Grant, models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return str(self.call_id)

    @property
    def run(self) -> Run:
        return self.call.run


class PolicyMove(Visible):
    """When an agent was last given another policy. Moving it back must not revive its grants."""

    seen_with = None

    agent = models.OneToOneField(Agent, models.CASCADE, primary_key=True, related_name="policy_move")
    at = models.DateTimeField()

    def __str__(self) -> str:
        return self.at.isoformat()


def with_status(grants: Any, *, counting_uses: bool = True) -> "models.QuerySet[Grant]":
    """Worked out at each look, so that nothing has to remember to end a grant."""
    in_force = Subquery(Policy.objects.filter(IS_THE_BASELINE).order_by().values("current"))
    baseline = Coalesce(in_force, Value(""), output_field=models.CharField())
    endings = {
        GrantStatus.REVOKED: Q(revoked_at__isnull=False),
        GrantStatus.RESTORED: Q(restored_at__isnull=False),
        **({GrantStatus.USED_UP: Q(used__gte=F("uses"))} if counting_uses else {}),
        GrantStatus.EXPIRED: Q(expires_at__lte=clock.now()),
        GrantStatus.RUN_CLOSED: Q(for_all_runs=False, call__run__status__in=CLOSED),
        GrantStatus.ERASED: Q(call__run__erased_at__isnull=False),
        GrantStatus.POLICY_CHANGED: ~Q(policy_version=F("agent__policy__current"))
        | Q(agent__policy_move__at__gte=F("created_at"))
        | ~Q(Exact(Coalesce("baseline_version", Value(""), output_field=models.CharField()), baseline)),
    }
    cases = (When(ending, Value(status.value)) for status, ending in endings.items())
    return grants.annotate(status=Case(*cases, default=Value(GrantStatus.LIVE.value)))


def live() -> "models.QuerySet[Grant]":
    """In the order in which they are locked."""
    unexpired = Grant.objects.filter(expires_at__gt=clock.now()).order_by("created_at", "id")
    return with_status(unexpired).filter(IS_LIVE)
