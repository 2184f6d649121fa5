"""A rejection that holds for the rest of its run. It refuses, so it matches widely, as `once` does."""

from collections.abc import Iterator
from typing import Any

from agents import batches
from agents.history.argument_index import value_digest
from agents.models import Call, CallStatus
from approvals.models import Approval, FinalRejection
from approvals.storage import locks
from visto_core import canonical


def add(approval: Approval) -> None:
    """Of a locked approval. If it was edited, both what the agent asked and what it became."""
    call = approval.call
    rows = [FinalRejection(run=call.run, key=key, approval=approval) for key in _keys(call)]
    FinalRejection.objects.bulk_create(rows, ignore_conflicts=True)


def of(call: Call) -> Approval | None:
    """The rejection that bars this locked call, if any does."""
    if not locks.had_final_rejections(call.run):
        return None
    found = FinalRejection.objects.filter(run=call.run_id, key=_key(call.tool, call.arguments))
    return next((each.approval for each in found.select_related("approval")), None)


def waiting_twins(call: Call) -> Iterator[Call]:
    """The other calls of its locked run that wait for the same decision."""
    keys = _keys(call)
    waiting = call.run.calls.filter(status=CallStatus.PENDING, tool__lower=call.tool.lower())
    for calls in batches.of(waiting.exclude(pk=call.pk)):
        yield from (twin for twin in calls if _key(twin.tool, twin.arguments) in keys)


def message(comment: str) -> str:
    told = "An operator rejected this call for the rest of the run. Do not try it again."
    return f"{told} Their comment: {comment}" if comment else told


def _keys(call: Call) -> set[str]:
    return {_key(call.tool, call.arguments), _key(call.tool, call.asked_arguments)}


def _key(tool: str, arguments: Any) -> str:
    """The same for a tool in another letter case, and for 1.0 in place of 1."""
    return canonical.sha256(f"{tool.lower()} {value_digest(arguments, {}).hex()}")
