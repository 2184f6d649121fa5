import json
from functools import cached_property

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from visto.setup.documents import Change
from visto_core import clock
from visto_core.actors import Actor, Permission
from visto_core.stored_secrets import HasSecrets, SecretField
from visto_core.teams.models import Team
from visto_core.visibility import Visible


class Standing(models.TextChoices):
    PENDING = "pending", _("Pending")
    APPROVED = "approved", _("Approved")
    REJECTED = "rejected", _("Rejected")
    STALE = "stale", _("Out of date")


class Proposal(Visible, HasSecrets):
    """An admin's change to the set-up, which waits for a second admin."""

    seen_with, team_path = Permission.MANAGE, "teams"

    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=clock.now)
    # What somebody must have, to see and to approve it.
    teams = models.ManyToManyField(Team, related_name="+")
    needs_all_teams = models.BooleanField()
    # The call to make: see changes.writes. It may hold a channel's URL, so it goes with the decision.
    write = SecretField(blank=True)
    # What it does: see changes.effects.
    effect = SecretField()
    digest = models.CharField(max_length=64)

    standing = models.CharField(max_length=16, choices=Standing, default=Standing.PENDING)
    decided_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    decided_at = models.DateTimeField(null=True)
    comment = models.TextField(blank=True)
    # Keys and signing secrets that it made, until its author collects them.
    secrets = SecretField(blank=True)

    class Meta:
        verbose_name = _("proposal")
        verbose_name_plural = _("proposals")
        constraints = [
            models.UniqueConstraint(
                fields=["author", "digest"], condition=Q(standing=Standing.PENDING), name="proposed_once"
            ),
            models.CheckConstraint(
                condition=~Q(standing=Standing.APPROVED)
                | (Q(decided_by__isnull=False) & ~Q(decided_by=models.F("author"))),
                name="approved_by_another",
            ),
        ]

    def __str__(self) -> str:
        return f"#{self.pk}"

    @classmethod
    def within_teams_of(cls, actor: Actor) -> Q:
        beyond = cls.teams.through.objects.exclude(team__in=actor.teams)
        return Q(needs_all_teams=False) & ~Q(pk__in=beyond.values("proposal"))

    @property
    def url(self) -> str:
        return f"{settings.PUBLIC_URL}/admin/proposals/{self.pk}/"

    @cached_property
    def changes(self) -> list[Change]:
        """Empty if no key opens them."""
        return [Change(**each) for each in json.loads(str(self.effect) or "[]")]

    @property
    def is_pending(self) -> bool:
        return self.standing == Standing.PENDING

    def has_secrets_for(self, reader: Actor) -> bool:
        return bool(str(self.secrets)) and self.author.actor == reader
