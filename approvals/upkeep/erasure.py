"""Removing what closed runs said and did, while the fact that they happened stays."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q

from agents.models import OPEN, ArgumentKey, Call, MaskedValue, Run, Turn
from approvals.errors import Conflict
from approvals.models import Approval, Vote
from audit import chain, log
from audit.models import Entry
from visto_core import clock
from visto_core.actors import Actor, Permission, requires

_RUNS_A_BATCH = 50
_ENTRIES_A_BATCH = 500


@dataclass
class Erased:
    runs: int = 0
    entries: int = 0
    still_open: int = 0


@requires(Permission.MANAGE)
def erase_run(run_id: UUID, *, by: Actor) -> Erased:
    # A closed run never opens again, so this needs no lock.
    if Run.objects.visible_to(by).get(pk=run_id).is_open:
        raise Conflict(f"Run {run_id} is still open. Finish or cancel it first.")
    return Erased(runs=1, entries=_erase_runs([run_id], by))


@requires(Permission.MANAGE)
def erase_before(moment: datetime, *, by: Actor) -> Erased:
    """Every closed run that started before `moment`, and the earlier entries that belong to no run."""
    moment = min(moment, clock.now())
    older, why = Run.objects.visible_to(by).filter(created_at__lt=moment), chain.timestamp(moment)
    erased = Erased()
    # A closed run can still be asked, or be told a result, after it was erased.
    late = Exists(Call.objects.filter(run=OuterRef("pk"), finished_at__gt=OuterRef("erased_at")))
    due = older.exclude(status__in=OPEN).filter(Q(erased_at=None) | late).order_by("pk")
    rest = due
    while ids := list(rest.values_list("pk", flat=True)[:_RUNS_A_BATCH]):
        erased.entries += _erase_runs(ids, by, before=why)
        erased.runs += len(ids)
        rest = due.filter(pk__gt=ids[-1])
    loose = log.erasable(Entry.objects.filter(run="", at__lt=moment)).order_by("sequence")
    after = 0
    while batch := list(loose.filter(pk__gt=after).values_list("pk", flat=True)[:_ENTRIES_A_BATCH]):
        with transaction.atomic():
            erased.entries += log.erase(Entry.objects.filter(pk__in=batch), by=by, before=why)
        after = batch[-1]
    erased.still_open = older.filter(status__in=OPEN).count()
    return erased


@transaction.atomic
def _erase_runs(ids: list[UUID], by: Actor, **why: str) -> int:
    runs = Run.objects.filter(pk__in=ids)
    locked = runs.select_for_update(no_key=True, of=["self"]).order_by("pk")
    subjects = [log.Subject(agent, str(id)) for id, agent in locked.values_list("pk", "agent__name")]
    runs.update(
        **dict.fromkeys(("final_output", "error", "on_behalf_of", "expected_json"), ""),
        # Lists and pages name a run by its input, so this tells readers why the rest is empty.
        input="[erased]",
        labels={},
        erased_at=clock.now(),
        version=F("version") + 1,
    )
    Call.objects.filter(run__in=ids).update(
        **dict.fromkeys(("asked_json", "result_json", "error", "reason", "message", "violation_json"), ""),
        arguments_json="{}",
    )
    ArgumentKey.objects.filter(call__run__in=ids).delete()
    MaskedValue.objects.filter(run__in=ids).delete()
    Turn.objects.filter(run__in=ids).update(proposals_json="[]", message_json="")
    Approval.objects.filter(call__run__in=ids).update(comment="")
    Vote.objects.filter(approval__call__run__in=ids).update(comment="")
    return sum(
        log.erase(Entry.objects.filter(run=about.run), by=by, about=about, **why) for about in subjects
    )
