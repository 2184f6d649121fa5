from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

from django.conf import settings
from django.contrib.auth.models import AbstractUser, UserManager
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext_lazy as _

from agents.models import Credential
from visto_core import clock
from visto_core.actors import Actor, Kind, Permission
from visto_core.invisible import is_invisible
from visto_core.teams.models import Team
from visto_core.visibility import Visible, VisibleRows


class Role(models.TextChoices):
    MEMBER = "member", _("Member")
    OPERATOR = "operator", _("Operator")
    AUDITOR = "auditor", _("Auditor")
    ADMIN = "admin", _("Admin")


PERMISSIONS: dict[str, frozenset[Permission]] = {
    Role.MEMBER: frozenset({Permission.USE}),
    Role.OPERATOR: frozenset({Permission.USE, Permission.READ, Permission.DECIDE, Permission.OPERATE}),
    Role.AUDITOR: frozenset({Permission.USE, Permission.READ, Permission.READ_AUDIT, Permission.VERIFY_AUDIT})
    | ({Permission.ERASE} if settings.AUDITORS_MAY_ERASE else set()),
    Role.ADMIN: frozenset(Permission) - {Permission.RUN},
}
# They have all teams, unless they are given some.
OVERSEERS = (Role.ADMIN, Role.AUDITOR)


# A colon, or a look-alike, would pass for `agent:bot`. A semicolon starts a new cell in a spreadsheet.
_NOT_IN_NAMES = ":\u02d0\u02f8\u0589\u05c3\u205a\u2236\ua4fd\ua789;"


def validate_name(name: str) -> None:
    misleads = any(is_invisible(each) or each in _NOT_IN_NAMES for each in name)
    if misleads or name != " ".join(name.split()):
        message = _("Enter a valid username, with no colon, semicolon, invisible character or extra space.")
        raise ValidationError(message, code="invalid")


class NameField(models.CharField):
    def clean(self, value: Any, model_instance: models.Model | None) -> Any:
        # A name from before today's rules must not stop an admin from switching its person off.
        stored = User.objects.filter(pk__in=[model_instance.pk] if model_instance else [])
        if value in stored.values_list("username", flat=True):
            return value
        # Django normalizes only after it validates, and that can add spaces and length.
        return super().clean(User.normalize_username(value), model_instance)


class People(UserManager["User"]):
    use_in_migrations = False

    def visible_to(self, actor: Actor) -> "VisibleRows[User]":
        return VisibleRows[User](self.model).visible_to(actor)


class User(AbstractUser, Visible):
    """A person. A role says what they may do, teams what they see, and groups what they decide."""

    username = NameField(
        _("username"),
        max_length=150,
        unique=True,
        validators=[validate_name],
        error_messages={"unique": _("A user with that username already exists.")},
    )
    role = models.CharField(_("role"), max_length=16, choices=Role)
    teams = models.ManyToManyField(Team, blank=True, related_name="people", verbose_name=_("teams"))
    # None until it is stored: see `save`.
    all_teams = models.BooleanField(_("all teams"), default=None, blank=True)
    # Olga and olga are one name. Of a pair that is older than this rule, the later has none.
    name_key = models.TextField(unique=True, null=True, editable=False)  # noqa: DJ001
    # Part of what a session is checked against, so raising it ends them all.
    session_epoch = models.PositiveIntegerField(default=0, editable=False)
    # Until then they may add a first second factor with no fresh login: see `factors.reset`.
    first_factor_until = models.DateTimeField(null=True, editable=False)

    objects: ClassVar[People] = People()

    class Meta:
        verbose_name = _("person")
        verbose_name_plural = _("people")
        ordering = ["username"]

    def save(self, *args: Any, **kwargs: Any) -> None:
        if self.is_superuser and not self.role:
            self.role = Role.ADMIN
        self.is_staff, self.is_superuser = bool(self.role), self.role == Role.ADMIN
        if self.all_teams is None:
            self.all_teams = self.role in OVERSEERS
        if self.pk is None:
            self.name_key = self.username.casefold()
        vars(self).pop("actor", None)
        super().save(*args, **kwargs)

    def clean(self) -> None:
        super().clean()
        twins = User.objects.filter(name_key=self.username.casefold()).exclude(username=self.username)
        # This runs even after the name was refused, and PostgreSQL cannot look for NUL.
        if self.pk is None and "\0" not in self.username and (twin := twins.first()):
            message = _("%(name)s exists already. Names must differ in more than letter case.")
            raise ValidationError({"username": message % {"name": twin.username}})

    @cached_property
    def actor(self) -> Actor:
        permissions = PERMISSIONS.get(self.role, frozenset()) if self.is_active else frozenset()
        if not self.all_teams:
            permissions -= {Permission.ADMINISTER, Permission.VERIFY_AUDIT}
        reach: dict[str, Any] = {"all_teams": bool(self.all_teams), "read_teams": self._team_names}
        return Actor(Kind.PERSON, self.username, self.pk, permissions, self.email, self._group_names, **reach)

    @property
    def must_sign_in(self) -> bool:
        """Whether nothing of theirs works until the provider lets them in again. It tells of no leaver."""
        if not settings.OIDC or (settings.LOCAL_PASSWORDS and self.has_usable_password()):
            return False
        if self.last_login and clock.now() - self.last_login <= settings.OIDC_TRUST:
            return False
        return hasattr(self, "identity")

    def get_session_auth_hash(self) -> str:
        return self._in_epoch(super().get_session_auth_hash())

    def get_session_auth_fallback_hash(self) -> Iterator[str]:
        return map(self._in_epoch, super().get_session_auth_fallback_hash())

    def _in_epoch(self, session_hash: str) -> str:
        return f"{session_hash}:{self.session_epoch}" if self.session_epoch else session_hash

    def _team_names(self) -> frozenset[str]:
        return frozenset(team.pk for team in self.teams.all())

    def _group_names(self) -> frozenset[str]:
        return frozenset(group.name.lower() for group in self.groups.all())


class Identity(Visible):
    """Who a person is at the OpenID Connect provider."""

    user = models.OneToOneField(User, models.CASCADE)
    issuer = models.TextField()
    subject = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_person_a_subject")]

    def __str__(self) -> str:
        return self.subject


class Token(Credential):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")

    class Meta:
        verbose_name = _("token")
        verbose_name_plural = _("tokens")
        ordering = ["-created_at"]


class Submission(Visible):
    """A form that was sent: see visto.accounts.submissions."""

    seen_with = None

    key = models.CharField(primary_key=True, max_length=64)
    # Empty until its page has answered.
    outcome = models.TextField(blank=True)
    created_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.key
