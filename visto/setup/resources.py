"""Making the parts of the set-up be as they are described: one, or a folder of them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypedDict

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from agents import configuration
from agents.models import Agent
from agents.upstreams import configuration as upstreams
from agents.upstreams.models import Upstream
from approvals.errors import Conflict
from approvals.notifications import channels
from approvals.notifications.models import USUAL, Channel
from approvals.tuning.comparison import Comparison
from policies import files, versions
from policies.format.syntax import InvalidFile
from policies.models import Policy
from visto.accounts import people, teams
from visto.accounts.models import User
from visto.setup import backtests, documents, effects, writes
from visto.setup.documents import Document
from visto_core.actors import Actor, Permission, requires
from visto_core.teams.models import Team

# In the order in which their rows are locked, each with the column that names them.
MODELS: dict[str, tuple[Any, str]] = {
    "agents": (Agent, "name"),
    "policies": (Policy, "name"),
    "upstreams": (Upstream, "name"),
    "channels": (Channel, "name"),
    "people": (User, "username"),
    "teams": (Team, "name"),
}


class Item(TypedDict):
    """What `fields` leaves out stays as it is."""

    kind: str
    name: str
    fields: dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    kind: str
    before: Document | None
    after: Document
    row: Any

    @property
    def result(self) -> str:
        return "added" if not self.before else "unchanged" if self.before == self.after else "changed"

    @property
    def has_a_new_secret(self) -> bool:
        return self.after.get("secret_digest", "") not in ("", (self.before or {}).get("secret_digest"))


class Outdated(Conflict):
    """It is no longer as the caller last read it."""


@requires(Permission.MANAGE)
@transaction.atomic
def put(item: Item, *, by: Actor, if_tag_in: Sequence[str] | None = None) -> Outcome:
    """`if_tag_in` has values of `documents.tag`, or `*` for any."""
    before = _locked(item, by)
    # An approval compares the whole row instead, whose tag has changed if a leaver was switched off at once.
    if by.seconded_by:
        if_tag_in = None
    if if_tag_in is not None and not (before and {"*", documents.tag(before)} & {*if_tag_in}):
        raise Outdated("It has changed since you read it, or does not exist. Read it again.")
    _STORES[item["kind"]](_stored(item), item["name"], item["fields"], by)
    return _outcome(item, before)


@requires(Permission.MANAGE)
@transaction.atomic
def apply(items: Sequence[Item], *, by: Actor) -> list[Outcome]:
    """All of them or none. It removes nothing, and takes no team away, since that would widen access."""
    before: dict[tuple[str, str], Document | None] = {}
    # All are locked before the first entry is written, since the audit chain's lock comes last.
    for item in sorted(items, key=lambda item: (list(MODELS).index(item["kind"]), item["name"])):
        with _placed(item):
            if _key(item) in before:
                raise ValidationError(_("It is described twice."))
            before[_key(item)] = found = _locked(item, by)
            if found and found.get("team") and item["fields"].get("team", found["team"]) is None:
                words = _("It is in the team %(team)s. Describe it there, or take its team away on its page.")
                raise ValidationError(words % found)
    for item, fields in _steps(items, before):
        with _placed(item):
            _STORES[item["kind"]](_stored(item), item["name"], fields, by)
    return [_outcome(item, before[_key(item)]) for item in items]


@requires(Permission.MANAGE, alone=True)
def preview(items: Sequence[Item], *, by: Actor) -> tuple[list[Outcome], list[tuple[Agent, Comparison]]]:
    """What `apply` would do, and what that would have done to recorded calls. Nothing is kept."""
    tried = effects.tried(writes.freeze(apply, [items], {}), by=by)
    return tried.result, backtests.of(tried.changes, by=by)


def _steps(
    items: Sequence[Item], before: dict[Any, Document | None]
) -> Iterator[tuple[Item, dict[str, Any]]]:
    """What an agent uses is of its team or of none, so what moves has none while its agents do."""

    def moves(item: Item) -> bool:
        found = before[_key(item)]
        return bool(found and item["fields"].get("team", found["team"]) != found["team"])

    of = {kind: [item for item in items if item["kind"] == kind] for kind in MODELS}
    yield from ((item, item["fields"]) for item in of["teams"])
    used = [*of["policies"], *of["upstreams"]]
    yield from ((item, item["fields"] | ({"team": None} if moves(item) else {})) for item in used)
    yield from ((item, item["fields"]) for item in of["agents"])
    yield from ((item, item["fields"]) for item in filter(moves, used))
    yield from ((item, item["fields"]) for item in (*of["channels"], *of["people"]))


@contextmanager
def _placed(item: Item) -> Iterator[None]:
    place = "/".join(_key(item))
    try:
        yield
    except ValidationError as error:
        by_field = error.message_dict if hasattr(error, "error_dict") else {NON_FIELD_ERRORS: error.messages}
        named = {
            f"{place}.{name}".removesuffix(f".{NON_FIELD_ERRORS}"): said for name, said in by_field.items()
        }
        raise ValidationError(named) from None
    except PermissionDenied as error:
        raise PermissionDenied(f"{place}: {error}") from None
    except MODELS[item["kind"]][0].DoesNotExist:
        raise ValidationError({place: _("This name is taken.")}) from None


def _key(item: Item) -> tuple[str, str]:
    return item["kind"], item["name"].lower() if item["kind"] == "teams" else item["name"]


def _stored(item: Item, *, lock: bool = False) -> Any:
    model, column = MODELS[item["kind"]]
    rows = model.objects.filter(**{column: _key(item)[1]})
    return (rows.select_for_update(no_key=True) if lock else rows).first()


def _locked(item: Item, by: Actor) -> Document | None:
    if item["kind"] == "people":
        by.require(Permission.ADMINISTER)
    row = _stored(item, lock=True)
    if item["kind"] == "teams" and not (row and by.has_team(row.pk)):
        # An admin of one team may apply its folder, which describes the team as it is.
        by.require(Permission.ADMINISTER)
    elif row:
        row.require_managed_by(by)
    return row and documents.of(row)


def _outcome(item: Item, before: Document | None) -> Outcome:
    row = _stored(item)
    return Outcome(item["kind"], before, documents.of(row), row)


def _assign(row: Any, fields: dict[str, Any], by: Actor, *names: str) -> bool:
    """Whether anything is new. The team is among the fields, if the row has one."""
    wanted = {name: fields[name] for name in names if name in fields}
    if "team" in fields:
        wanted["team_id"] = _team(fields["team"], by)
    differs = any(getattr(row, name) != value for name, value in wanted.items())
    for name, value in wanted.items():
        setattr(row, name, value)
    return differs or row.pk is None


def _team(name: str | None, by: Actor) -> str | None:
    if name is None:
        return None
    # First, so that another's team and an unknown one get the same answer.
    by.require_team(name.lower())
    return teams.known([name])[0]


def _required(fields: dict[str, Any], name: str) -> None:
    if name not in fields:
        raise ValidationError({name: _("This field is required.")})


def _store_team(team: Team | None, name: str, fields: dict[str, Any], by: Actor) -> None:
    if team is None:
        teams.add(Team(name=name, **fields), by=by)
    elif _assign(team, fields, by, "description"):
        teams.describe(team, by=by)


def _store_policy(policy: Policy | None, name: str, fields: dict[str, Any], by: Actor) -> None:
    if policy is None:
        _required(fields, "text")
        # Under an old name it would add a twin, and leave the agents' own policy as it is.
        if renamed := versions.formerly_named(name, by):
            words = _("%(old)s was renamed to %(new)s. Use that name, or add another %(old)s in the browser.")
            raise ValidationError(words % {"old": name, "new": renamed[0].name})
    if "text" in fields:
        try:
            if (its_name := files.parse(fields["text"]).name) != name:
                raise ValidationError({"text": f"Its name is {its_name}, and not {name}."})
        except InvalidFile as error:
            raise ValidationError({"text": [str(problem) for problem in error.problems]}) from None
        team = _team(fields.get("team"), by)
        try:
            # If somebody adds it meanwhile, it was not this caller's to replace.
            replacing = None if policy else 0
            policy = versions.apply(fields["text"], by=by, team=team, replacing=replacing, from_files=True)[
                0
            ].policy
        except versions.Superseded:
            raise Conflict(_("Somebody has just changed this. Try again.")) from None
    if policy and _assign(policy, fields, by, "managed"):
        configuration.save_policy_settings(policy, by=by)


def _store_agent(agent: Agent | None, name: str, fields: dict[str, Any], by: Actor) -> None:
    if agent is None:
        _required(fields, "policy")
        agent = Agent(name=name, program=fields.get("program", ""))
    elif fields.get("program", agent.program) != agent.program:
        raise ValidationError({"program": _("An agent keeps its program. Add another agent.")})
    if "policy" in fields:
        if not (policy := Policy.objects.visible_to(by).filter(name=fields["policy"]).first()):
            raise ValidationError(
                {"policy": _("There is no policy named %(name)s.") % {"name": fields["policy"]}}
            )
        fields = {**fields, "policy_id": policy.pk}
    if "handoff_tools" in fields:
        fields = {**fields, "handoff_tools": sorted({*fields["handoff_tools"]})}
    if _assign(agent, fields, by, "policy_id", "description", "handoff_tools"):
        configuration.save(agent, by=by)
    if fields.keys() & {"upstreams", "unprefixed"}:
        now = upstreams.connections_of(agent)
        names = fields.get("upstreams", now["upstreams"])
        unprefixed = fields.get("unprefixed", now["unprefixed"] if now["unprefixed"] in names else "")
        upstreams.set_connections(agent, names, by=by, unprefixed=unprefixed)
    if "archived" in fields:
        configuration.set_archived(agent, fields["archived"], by=by)


def _store_upstream(upstream: Upstream | None, name: str, fields: dict[str, Any], by: Actor) -> None:
    if upstream is None:
        _required(fields, "url")
    before, upstream = upstream and documents.of(upstream), upstream or Upstream(name=name)
    _assign(upstream, fields, by, "url", "token", "timeout", "resources", "prompts", "enabled")
    upstreams.clean(upstream)
    if documents.of(upstream) != before:
        upstreams.save(upstream, by=by)


def _store_channel(channel: Channel | None, name: str, fields: dict[str, Any], by: Actor) -> None:
    if channel is None:
        _required(fields, "kind")
        channel = Channel(name=name, kind=fields["kind"], events=[event.value for event in USUAL])
    elif fields.get("kind", channel.kind) != channel.kind:
        raise ValidationError({"kind": _("A channel keeps its kind. Add another channel.")})
    before = documents.of(channel) if channel.pk else None
    _assign(channel, fields, by, "target", "secret", "token", "events", "group", "language", "enabled")
    # As it would be stored, so that the same file twice is no change.
    channels.clean(channel)
    if documents.of(channel) != before:
        channels.save(channel, by=by)


def _store_person(user: User | None, name: str, fields: dict[str, Any], by: Actor) -> None:
    before = documents.of(user) if user else {}
    user = user or User(username=name)
    wanted = {**({"all_teams": False} if fields.get("teams") else {}), **fields}
    if "groups" in fields:
        wanted["groups"] = sorted({*map(people.group_name, fields["groups"])})
    if "teams" in fields:
        wanted["teams"] = teams.known(fields["teams"])
    if not before or any(before[field] != value for field, value in wanted.items()):
        wanted = {"groups": [], "teams": [], "active": True, **before, **wanted}
        _assign(
            user, {**wanted, "is_active": wanted["active"]}, by, "role", "email", "all_teams", "is_active"
        )
        people.save(user, wanted["groups"], by=by, teams=wanted["teams"])


_STORES: dict[str, Callable[[Any, str, dict[str, Any], Actor], None]] = {
    "teams": _store_team,
    "policies": _store_policy,
    "agents": _store_agent,
    "upstreams": _store_upstream,
    "channels": _store_channel,
    "people": _store_person,
}
