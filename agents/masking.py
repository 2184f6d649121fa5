"""The one step that a run's data passes on its way out: to a page, the API, a message, a file or a log.

It follows the marks of visto_core.personal_data. A column that has no mark yet is masked too.
"""

import json
import re
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from threading import Lock
from typing import Any, NoReturn, TypeVar

from cachetools import LRUCache, cached
from django.db import models
from django.db.models import Q
from django.utils.crypto import salted_hmac

from agents import batches, erased_ids, stored_facts
from agents.models import Agent, Call, MaskedValue, Run, RunData
from policies.engine.redaction import MASK, MOST_VALUES, Redactor
from policies.engine.result_secrets import ResultSecrets
from visto_core import canonical, large_json, personal_data
from visto_core.actors import Actor
from visto_core.personal_data import ERASED, Holds

Row = TypeVar("Row", bound=RunData)

# The keys of violations and audit entries that Visto or a policy's author wrote. Any other is people's data.
_OWN = frozenset(
    {
        *("status", "tool", "escalated_to"),
        *("digest", "asked_digest", "digest_before", "result_digest", "trajectory_digest"),
        *("code", "policy", "policy_version", "rule", "limit", "observed", "approval", "groups"),
        *("demands_dropped", "grant", "given_by", "scope", "look_ups", "seen", "trust"),
        *("source", "baseline", "baseline_version"),
    }
)
# Given no id for a call or a message, Visto's clients make one of its plain digest and a count.
_DIGEST_IN_AN_ID = re.compile(r"\b(?:[0-9a-f]{16}){1,2}(?=-\d+$)")
_SALT = "agents.masking"


class Mask:
    """What one run keeps from people: the values under its redacted names, wherever they recur."""

    def __init__(self, names: Iterable[str] = (), values: Iterable[str] = ()) -> None:
        self._redactor = Redactor(names, values=values)
        self.restore = self._redactor.restore

    def value(self, value: Any) -> Any:
        return self._redactor.mask(value)

    def fields(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """For a record whose keys are Visto's. `redact: [code]` is about arguments, not about its code."""
        return {key: item if key in _OWN else self.value(item) for key, item in data.items()}

    def row(self, row: Row) -> Row:
        """A copy that cannot be saved, whose run and call are masked too."""
        shown = copy(row)
        vars(shown)["save"] = _refuse_to_save
        for column in _columns(type(row)):
            setattr(shown, column.attname, self._column(column, getattr(row, column.attname)))
        # Imported, or made before a name was redacted. One that was held keeps the digest that votes name.
        if self._redactor.names and isinstance(shown, Call) and not (shown.salt or shown.was_held):
            shown.salt = salted_hmac(_SALT, str(shown.pk), algorithm="sha256").hexdigest()
        # Only towards the run: a call's approval would lead back to the call.
        for name, parent in row._state.fields_cache.items():
            if isinstance(parent, RunData) and row._meta.get_field(name).concrete:
                shown._state.fields_cache[name] = self.row(parent)
        return shown

    def _column(self, column: models.Field[Any, Any], value: Any) -> Any:
        if not self._redactor.names:
            return value
        if column.model is not Run and personal_data.mark_of(column).holds is Holds.ID:
            value = _DIGEST_IN_AN_ID.sub(MASK, value)
        if not (value and personal_data.is_json_text(column)):
            return self.value(value)
        mask = self.fields if personal_data.mark_of(column).is_record else self.value
        return canonical.dumps(mask(json.loads(value)))


class _AllOfIt(Mask):
    """An erased run has forgotten which values were secret, so it shows no text that reached it since."""

    def value(self, value: Any) -> Any:
        if isinstance(value, dict | list | tuple):
            return type(value)()
        return ERASED if value and isinstance(value, str) else value

    def _column(self, column: models.Field[Any, Any], value: Any) -> Any:
        mark = personal_data.mark_of(column)
        if mark.holds is Holds.TEXT:
            return copy(mark.erased)
        return value if erased_ids.is_sealed(value) else self.value(value)


NOTHING = Mask()
_EVERYTHING = _AllOfIt()


def personal_values(record: Mapping[str, Any]) -> list[Any]:
    """Return what people, agents and tools put in a violation or in an audit entry's data."""
    return [item for key, item in record.items() if key not in _OWN]


def shown(rows: Iterable[Row], *, to: Actor) -> list[Row]:
    """The rows as this reader may see them. An agent gets its own real values, since it must act on them."""
    rows = list(rows)
    if to.is_agent:
        return rows
    masks = _masks([row.run for row in rows], [call for row in rows if (call := _call_of(row))])
    return [masks[row.run.pk].row(row) for row in rows]


def of(row: RunData) -> Mask:
    call = _call_of(row)
    return _masks([row.run], [call] if call else [])[row.run.pk]


def of_runs(runs: Sequence[Run], calls: Sequence[Call] = ()) -> dict[Any, Mask]:
    """By the run's id. Give the calls whose arguments will be masked."""
    return _masks(runs, calls)


def hides_other_arguments(call: Call) -> bool:
    """Whether an argument is masked only because it repeats a redacted value. That can hide a payee."""
    return of(call).value(call.arguments) != by_name_alone(call)


def by_name_alone(call: Call) -> Any:
    """Mask only what is under a redacted name. It is for comparing, and never for showing."""
    return Mask(_names(call.run)).value(call.arguments)


def new_salt(run: Run) -> str:
    """Make a new call's salt. Without it, a short redacted value could be worked out from a digest."""
    return secrets.token_hex(16) if _names(run) else ""


def learn(run: Run, *, arguments: Sequence[str] = (), results: Sequence[str] = ()) -> None:
    """Keep the redacted values in these JSON texts of a locked run, so that masking need not read it."""
    if not (names := _names(run)):
        return
    found = _Found(names) if _has_learnt(run) else _search(run)
    run.redacted, run.values_learnt = sorted(names), True
    found.add(arguments, results)
    if not found.values:
        return
    known = set(run.masked_values.values_list("digest", flat=True))
    new = []
    for value in found.values:
        # The one too many is what tells a mask that others were not kept.
        if len(known) <= MOST_VALUES and (digest := canonical.sha256(value)) not in known:
            known.add(digest)
            new.append(MaskedValue(run=run, digest=digest, value=value))
    MaskedValue.objects.bulk_create(new)


def learn_from_a_result(run: Run, result: Any) -> None:
    """Do as `learn`, without writing a large result out for a run that redacts nothing."""
    if _names(run):
        learn(run, results=[canonical.dumps(canonical.storable(result))])


def would_learn(run: Run, arguments: str) -> bool:
    """Whether `learn` might have something to store."""
    names = _names(run)
    return bool(names) and (not _has_learnt(run) or holds_a_value(names, arguments))


def holds_a_value(names: Collection[str], text: str) -> bool:
    return bool(names and text and Redactor(names).values_in(large_json.loads(text)))


class _Found:
    """The values under the redacted names, until there are too many."""

    def __init__(self, names: set[str]) -> None:
        self.redactor = Redactor(names)
        self._for_results = ResultSecrets(names)
        self.values: set[str] = set()

    def add(self, arguments: Iterable[str], results: Iterable[str] = ()) -> None:
        for redactor, texts in [(self.redactor, arguments), (self._for_results, results)]:
            if len(self.values) <= MOST_VALUES:
                self.values.update(redactor.values_in([large_json.loads(text) for text in texts if text]))


def _masks(runs: Sequence[Run], calls: Sequence[Call]) -> dict[Any, Mask]:
    Agent.share_the_baseline(run.agent for run in runs)
    hiding = {run.pk: run for run in runs if _names(run) and not run.erased_at}
    found = {pk: _Found(_names(run)) for pk, run in hiding.items()}
    # A call that is shown hides its own values, even before its run has learnt them.
    for call in calls:
        if call.run_id in found:
            found[call.run_id].add([call.arguments_json, call.asked_json])
    learnt = {pk: [] if _has_learnt(run) else [*_searched(run)] for pk, run in hiding.items()}
    if hiding:
        for run_id, value in MaskedValue.objects.filter(run__in=hiding).values_list("run", "value"):
            learnt[run_id].append(value)
    masks = {run.pk: _EVERYTHING if run.erased_at else NOTHING for run in runs}
    for pk, its in found.items():
        masks[pk] = Mask(its.redactor.names, [*learnt[pk], *its.values])
    return masks


def _search(run: Run) -> _Found:
    """Read the run itself: it was imported, or a name was redacted after it began."""
    found = _Found(_names(run))
    found.add([canonical.dumps(run.labels)])
    columns, may_have_one = ("arguments_json", "asked_json", "result_json", "facts_json"), Q(pk__in=[])
    for name in found.redactor.names:
        # SQLite ignores case only in unaccented letters, and JSON escapes some marks.
        spelling = name if name.isascii() and canonical.dumps(name) == f'"{name}"' else ""
        for column in columns:
            may_have_one |= Q(**{f"{column}__icontains": spelling})
    for calls in batches.of(run.calls.filter(may_have_one)) if run.iterations else ():
        for arguments, asked, result, facts in calls.values_list(*columns):
            found.add([arguments, asked], [result, stored_facts.values_in(facts)])
    return found


@cached(
    LRUCache(20_000_000, getsizeof=lambda values: 1000 + sum(map(len, values))),
    key=lambda run: (run.pk, run.version, frozenset(_names(run))),
    lock=Lock(),
)
def _searched(run: Run) -> list[str]:
    """Kept while the run stands still, or an open inbox would read its runs again every two seconds."""
    return list(_search(run).values)


def _call_of(row: RunData) -> Call | None:
    return row if isinstance(row, Call) else getattr(row, "call", None)


def _names(run: Run) -> set[str]:
    """What was redacted when one of its calls was judged stays so, whatever the policy says now."""
    return {*run.redacted, *run.agent.redacted_names}


def _has_learnt(run: Run) -> bool:
    return run.values_learnt and _names(run) == set(run.redacted)


def _columns(model: Any) -> list[models.Field[Any, Any]]:
    return personal_data.columns(model, Holds.TEXT, Holds.ID, Holds.COPY) + personal_data.unmarked(model)


def _refuse_to_save(*args: Any, **kwargs: Any) -> NoReturn:
    raise TypeError("This copy is for showing. Saving it would store the masks.")
