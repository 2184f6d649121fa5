"""Making the parts of the set-up be as they are described: one, or a folder of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypedDict

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from agents.models import Agent
from approvals.errors import Conflict
from approvals.tuning.comparison import Comparison
from visto.setup import backtests, documents, effects, kinds, writes
from visto.setup.documents import Document
from visto.setup.kinds import RESOURCES
from visto_core.actors import Actor, Permission, requires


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
    _store(item, item["fields"], by)
    return _outcome(item, before)


@requires(Permission.MANAGE)
@transaction.atomic
def apply(items: Sequence[Item], *, by: Actor) -> list[Outcome]:
    """All of them or none. It removes nothing, and takes no team away, since that would widen access."""
    before: dict[tuple[str, str], Document | None] = {}
    # All are locked before the first entry is written, since the audit chain's lock comes last.
    for item in sorted(items, key=_lock_order):
        with _placed(item):
            if _key(item) in before:
                raise ValidationError(_("It is described twice."))
            before[_key(item)] = found = _locked(item, by)
            if found and found.get("team") and item["fields"].get("team", found["team"]) is None:
                words = _("It is in the team %(team)s. Describe it there, or take its team away on its page.")
                raise ValidationError(words % found)
    for item, fields in _steps(items, before):
        with _placed(item):
            _store(item, fields, by)
    return [_outcome(item, before[_key(item)]) for item in items]


@requires(Permission.MANAGE, alone=True)
def preview(items: Sequence[Item], *, by: Actor) -> tuple[list[Outcome], list[tuple[Agent, Comparison]]]:
    """What `apply` would do, and what that would have done to recorded calls. Nothing is kept."""
    tried = effects.tried(writes.freeze(apply, [items], {}), by=by)
    return tried.result, backtests.of(tried.changes, by=by)


def _lock_order(item: Item) -> tuple[bool, bool, int, str]:
    """Agents come first and teams last, as in every service."""
    kind = item["kind"]
    return kind != "agents", kind == "teams", list(RESOURCES).index(kind), item["name"]


def _steps(
    items: Sequence[Item], before: dict[Any, Document | None]
) -> Iterator[tuple[Item, dict[str, Any]]]:
    """What an agent uses is of its team or of none, so what moves has none while its agents do."""

    def moves(item: Item) -> bool:
        found = before[_key(item)]
        return bool(found and item["fields"].get("team", found["team"]) != found["team"])

    of = {kind: [item for item in items if item["kind"] == kind] for kind in RESOURCES}
    used = [item for kind in RESOURCES.values() if kind.is_used_by_agents for item in of.pop(kind.plural)]
    for item in of.pop("teams"):
        yield item, item["fields"]
    for item in used:
        yield item, item["fields"] | ({"team": None} if moves(item) else {})
    for item in chain(of.pop("agents"), filter(moves, used), *of.values()):
        yield item, item["fields"]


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
    except RESOURCES[item["kind"]].model.DoesNotExist:
        raise ValidationError({place: _("This name is taken.")}) from None


def _key(item: Item) -> tuple[str, str]:
    return item["kind"], item["name"].lower() if item["kind"] == "teams" else item["name"]


def _stored(item: Item, *, lock: bool = False) -> Any:
    kind = RESOURCES[item["kind"]]
    rows = kind.model.objects.filter(**{kind.named_by: _key(item)[1]})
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
    return row and kinds.document(row)


def _outcome(item: Item, before: Document | None) -> Outcome:
    row = _stored(item)
    return Outcome(item["kind"], before, kinds.document(row), row)


def _store(item: Item, fields: dict[str, Any], by: Actor) -> None:
    kind, row = RESOURCES[item["kind"]], _stored(item)
    for field in kind.fields:
        if field.is_required and row is None and field.name not in fields:
            raise ValidationError({field.name: _("This field is required.")})
    kind.store(kind, row, item["name"], fields, by)
