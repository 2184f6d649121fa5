import uuid

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from agents.models import Call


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
    def url(self) -> str:
        return f"{settings.PUBLIC_URL}/admin/approvals/{self.id}/"
