from django.db import models
from django.utils.translation import gettext_lazy as _

from visto_core.actors import Permission
from visto_core.teams.models import OfATeam
from visto_core.visibility import Visible

IS_THE_BASELINE = models.Q(is_baseline=True, archived_at=None)


class Policy(OfATeam):
    seen_with = Permission.READ

    name = models.CharField(_("name"), max_length=64, unique=True)
    # Null only inside the transaction that stores the first version.
    current = models.ForeignKey("PolicyVersion", models.PROTECT, null=True, related_name="+")
    archived_at = models.DateTimeField(null=True)
    managed = models.BooleanField(_("kept in files"), default=False)
    # As its current version says.
    is_baseline = models.BooleanField(default=False, db_default=False, editable=False)

    class Meta:
        verbose_name = _("policy")
        verbose_name_plural = _("policies")
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["is_baseline"], condition=IS_THE_BASELINE, name="one_baseline")
        ]

    def __str__(self) -> str:
        return self.name


class PolicyVersion(Visible):
    seen_with, team_path = Permission.READ, "policy__team"
    append_only = ()

    # A digest of the policy's name, number and meaning: safe to cache by, even across a restore.
    id = models.CharField(primary_key=True, max_length=32)
    policy = models.ForeignKey(Policy, models.PROTECT, related_name="versions")
    number = models.PositiveIntegerField(_("version"))
    # As it was written, comments included.
    source = models.TextField(_("source"))
    # What it means, as canonical JSON.
    document = models.TextField()
    author = models.CharField(_("author"), max_length=160)
    created_at = models.DateTimeField(_("created"), auto_now_add=True)

    class Meta:
        verbose_name = _("policy version")
        verbose_name_plural = _("policy versions")
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["policy", "number"], name="one_version_a_number")]

    def __str__(self) -> str:
        return f"{self.policy} v{self.number}"
