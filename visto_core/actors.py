"""Who is acting, and what they may do."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import cached_property, wraps
from typing import ParamSpec, TypeVar

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.utils.module_loading import import_string
from django.utils.translation import gettext as _

from visto_core import clock

P = ParamSpec("P")
R = TypeVar("R")


class Permission(Enum):
    # Keep one's own account, log a client in as an agent, and see what it did in one's name.
    USE = auto()
    # Agents, runs, approvals and policies.
    READ = auto()
    READ_AUDIT = auto()
    # Verify the whole log, and sign checkpoints of it. It comes only with all teams.
    VERIFY_AUDIT = auto()
    # Approve, edit, reject and settle calls.
    DECIDE = auto()
    # Start and cancel runs, and pause agents.
    OPERATE = auto()
    # The set-up of one's teams: policies, agents, keys, tools and channels.
    MANAGE = auto()
    # People, teams, and which team a thing is in. It comes only with all teams.
    ADMINISTER = auto()
    # Remove a person's data from runs and from the log.
    ERASE = auto()
    # A runtime's side of the protocol: ask, report and finish.
    RUN = auto()


class Kind(Enum):
    PERSON = auto()
    AGENT = auto()
    COMMAND = auto()
    VISTO = auto()


@dataclass(frozen=True)
class Actor:
    kind: Kind
    name: str
    # Of the person's or the agent's row.
    id: int | None = None
    permissions: frozenset[Permission] = field(default=frozenset(), compare=False)
    email: str = field(default="", compare=False)
    # A function, because most requests never ask.
    read_groups: Callable[[], frozenset[str]] = field(default=frozenset, compare=False, repr=False)
    # When the person behind this session last proved who they are. A token has no such time.
    logged_in_at: datetime | None = field(default=None, compare=False, kw_only=True)
    # A flag of its own, so that losing one's last team never widens access.
    all_teams: bool = field(default=False, compare=False, kw_only=True)
    read_teams: Callable[[], frozenset[str]] = field(
        default=frozenset, compare=False, repr=False, kw_only=True
    )
    # Under dual control, who approved this change. Empty while it is tried out, or if it needs nobody.
    seconded_by: str | None = field(default=None, compare=False, kw_only=True)
    # The person whose login an agent acts with. None for an agent with a key, and for everybody else.
    person: "Actor | None" = field(default=None, kw_only=True)

    @classmethod
    def agent(cls, id: int, name: str, person: "Actor | None" = None) -> "Actor":
        return cls(Kind.AGENT, name, id, frozenset({Permission.RUN}), person=person)

    @property
    def person_id(self) -> int | None:
        return self.person.id if self.person else None

    def __str__(self) -> str:
        """As the audit log names it. A username cannot hold a colon, so nobody can pass for another kind."""
        return f"agent:{self.name}" if self.is_agent else self.name

    @property
    def is_agent(self) -> bool:
        return self.kind is Kind.AGENT

    @cached_property
    def groups(self) -> frozenset[str]:
        """A person's approver groups."""
        return self.read_groups()

    @cached_property
    def teams(self) -> frozenset[str]:
        return self.read_teams()

    def sees(self, team: str | None) -> bool:
        return team is None or self.has_team(team)

    def has_team(self, team: str | None) -> bool:
        """None stands for what has no team, which only those with all teams may change."""
        return self.all_teams or (team is not None and team in self.teams)

    def toward(self, team: str | None) -> "Actor":
        """With what they may do to something that they see, of this team."""
        return (
            self
            if self.has_team(team)
            else replace(self, permissions=self.permissions.difference(_OVER_THE_SET_UP))
        )

    def require_team(self, team: str | None) -> None:
        if self.has_team(team):
            return
        if team is None:
            raise PermissionDenied(_("Only somebody with all teams can add or change what has no team."))
        raise PermissionDenied(_("Choose one of your own teams."))

    @property
    def is_under_dual_control(self) -> bool:
        return settings.DUAL_CONTROL and self.kind is Kind.PERSON and self.may(Permission.MANAGE)

    def logged_in_within(self, age: timedelta) -> bool:
        return self.logged_in_at is not None and clock.now() - self.logged_in_at <= age

    def may(self, permission: Permission) -> bool:
        return permission in self.permissions

    def require(self, permission: Permission) -> None:
        if not self.may(permission):
            raise self.refusal(permission)

    def refusal(self, permission: Permission | None = None) -> PermissionDenied:
        if self.is_agent:
            return PermissionDenied("An agent's key cannot do this. Use a person's token.")
        if permission is Permission.RUN:
            return PermissionDenied("Only an agent's key can do this.")
        if permission is Permission.ADMINISTER and self.may(Permission.MANAGE):
            return PermissionDenied(_("Only an admin with all teams can do this."))
        if permission is Permission.VERIFY_AUDIT and self.may(Permission.READ_AUDIT):
            return PermissionDenied(
                _("Only somebody with all teams can verify the log or take a checkpoint.")
            )
        return PermissionDenied(_("Your role cannot do this."))


NOBODY = Actor(Kind.PERSON, "")
# Only a person decides.
VISTO = Actor(
    Kind.VISTO, "visto:system", permissions=frozenset(Permission) - {Permission.DECIDE}, all_teams=True
)
COMMAND_LINE = Actor(
    Kind.COMMAND, "visto:command", permissions=VISTO.permissions - {Permission.RUN}, all_teams=True
)
# Each reaches only one's own teams, and under dual control needs two. Erasure destroys evidence.
_OVER_THE_SET_UP = (Permission.MANAGE, Permission.ADMINISTER, Permission.ERASE)


def requires(permission: Permission, *, alone: bool = False) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Marks a service function, which refuses unless its `by` has the permission.

    Under dual control an admin's write is proposed instead, unless one person may do it `alone`.
    """

    def guard(service: Callable[P, R]) -> Callable[P, R]:
        @wraps(service)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
            by = kwargs["by"]
            assert isinstance(by, Actor)
            by.require(permission)
            if (
                permission in _OVER_THE_SET_UP
                and not alone
                and by.is_under_dual_control
                and by.seconded_by is None
            ):
                return import_string(settings.UNDER_DUAL_CONTROL)(guarded, args, kwargs)
            return service(*args, **kwargs)

        # For visto.accounts.access.
        vars(guarded)["permission"] = permission
        return guarded

    return guard
