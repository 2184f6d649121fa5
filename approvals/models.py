import uuid
from datetime import timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from pydantic import TypeAdapter

from agents.models import Call
from policies.definition import ApprovalTerms

_DEMANDS = TypeAdapter(dict[str, ApprovalTerms])


class ApprovalStatus(models.TextChoices):
    PENDING = "pending", _("Pending")
    APPROVED = "approved", _("Approved")
    REJECTED = "rejected", _("Rejected")
    EXPIRED = "expired", _("Expired")
    CANCELLED = "cancelled", _("Cancelled")


class Approval(models.Model):
    """The question that a held call puts to people. It changes only under its run's lock."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    call = models.OneToOneField(Call, models.CASCADE, related_name="+")
    status = models.CharField(
        _("status"), max_length=16, choices=ApprovalStatus, default=ApprovalStatus.PENDING
    )
    created_at = models.DateTimeField(_("asked"), default=timezone.now, db_index=True)
    # The terms of each rule that asks: see PolicyViolationError.demands.
    demands_json = models.JSONField(default=dict)
    expires_at = models.DateTimeField(_("expires"))
    decided_at = models.DateTimeField(_("decided"), null=True)
    decided_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+", verbose_name=_("decided by")
    )
    comment = models.TextField(_("comment"), blank=True)

    class Meta:
        verbose_name = _("approval")
        verbose_name_plural = _("approvals")
        permissions = [("decide_approval", "Can approve and reject")]
        indexes = [models.Index(fields=["status", "expires_at"], name="approval_inbox")]

    def __str__(self) -> str:
        return self.call.tool

    @property
    def demands(self) -> dict[str, ApprovalTerms]:
        return {rule: ApprovalTerms(**terms) for rule, terms in self.demands_json.items()}

    @demands.setter
    def demands(self, demands: dict[str, ApprovalTerms]) -> None:
        self.demands_json = _DEMANDS.dump_python(demands, mode="json", exclude_none=True)

    @property
    def time_allowed(self) -> timedelta:
        """For people to decide, and then for the agent to act."""
        lengths = [terms.expires_after for terms in self.demands.values() if terms.expires_after]
        return min(lengths, default=self.call.run.agent.current_policy.expires_after)

    @property
    def url(self) -> str:
        return f"{settings.PUBLIC_URL}/admin/approvals/{self.id}/"


class Vote(models.Model):
    """One person's yes to the call as it now stands. An edit removes it."""

    approval = models.ForeignKey(Approval, models.CASCADE, related_name="votes", db_index=False)
    person = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    comment = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["created_at"]
        constraints = [models.UniqueConstraint(fields=["approval", "person"], name="one_vote_a_person")]

    def __str__(self) -> str:
        return str(self.person)
