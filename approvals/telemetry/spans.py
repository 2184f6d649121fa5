"""What Visto tells a collector: each decision, and each wait for a person.

A span is made whole once its change is committed, so none tells of something that was rolled back.
With tracing off, these functions do nothing and OpenTelemetry is not imported.
"""

import logging
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from importlib import import_module
from threading import Lock
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db import transaction

from agents import masking
from agents.models import Call, CallStatus, Run
from approvals.models import Approval
from approvals.telemetry import memory, parents
from approvals.telemetry.parents import Parent
from visto_core import canonical

if TYPE_CHECKING:
    from visto_core.outbound.otlp import Sender

MOST_ARGUMENT_CHARACTERS = 4000
FLUSH_SECONDS = 3
_DECISIONS: dict[str, str] = {
    CallStatus.RUNNING: "allow",
    CallStatus.PENDING: "wait",
    CallStatus.DENIED: "deny",
}

_sender: "Sender | None" = None
_starting = Lock()

logger = logging.getLogger(__name__)


def start() -> None:
    """Load the SDK now, so that the first decision need not, and no process is forked halfway through it."""
    if settings.TRACES:
        _the_sender()


def flush() -> None:
    """Send the spans that still wait, before the process ends."""
    if _sender:
        _sender.flush(FLUSH_SECONDS)


def decided(call: Call, began: int) -> None:
    """Record that a locked call was judged, for a request that came at `began`, in nanoseconds."""
    if settings.TRACES:
        _after_commit(partial(_decision, call, _DECISIONS[call.status], began, parents.current()))


def allowed_at_once(call: Call, began: int) -> None:
    """Do as `decided` does, on the event loop. The call is stored already."""
    if settings.TRACES:
        _harmlessly(partial(_decision, call, _DECISIONS[call.status], began, parents.current()))


def needs_the_database(run: Run) -> bool:
    """Say whether this run's spans need values to mask from rows, which the event loop cannot read."""
    return bool(settings.TRACES and settings.TRACES.arguments and (run.redacted or run.agent.redacted_names))


def waited(call: Call) -> None:
    """Record that a locked call has stopped being pending."""
    if settings.TRACES:
        _after_commit(partial(_wait, call, str(call.status)))


def run_opens(run: Run) -> None:
    """Keep a run's parent before its worker is woken, since the worker must find it."""
    if run.visto_plans and (parent := parents.current()):
        _after_commit(partial(memory.keep, run.id, parent))


def run_closed(run: Run) -> None:
    if settings.TRACES and run.visto_plans:
        _after_commit(partial(memory.recall, run.id, forget=True))


def _decision(call: Call, decision: str, began: int, parent: Parent | None) -> None:
    attributes = {
        **_about(call),
        "visto.decision": decision,
        "visto.policy": call.run.agent.current_policy.name,
    }
    attributes["visto.policy.version"] = call.version_number
    if decision == "allow" and call.violation_json:
        # Why it goes, although the policy had something to say.
        lifted = "approval" if call.was_held else "grant"
        attributes["visto.allowed_by"] = "observe" if call.was_observed else lifted
    if settings.TRACES.arguments:
        attributes["visto.arguments"] = _arguments(call)
    own = _send("visto.decision", parent, began, attributes)
    if decision == "wait":
        memory.keep(call.id, parent or Parent(own))


def _wait(call: Call, outcome: str) -> None:
    approval = call.approval
    assert approval.decided_at
    # The length is by the database's clock, and its place by ours, as for the spans around it.
    length = max(approval.decided_at - approval.created_at, timedelta())
    ended = time.time_ns()
    began = ended - length // timedelta(microseconds=1) * 1000
    attributes = {**_about(call), "visto.outcome": outcome, "visto.edited": call.was_edited}
    _send("visto.wait", memory.recall(call.id, forget=True), began, attributes, ended)


def _about(call: Call) -> dict[str, Any]:
    """Return only what masking lists as Visto's own. A violation's message can quote an argument."""
    violation = call.violation or {}
    return {
        "visto.agent": call.run.agent.name,
        "visto.tool": call.tool,
        "visto.run.id": str(call.run_id),
        "visto.call.id": str(call.id),
        "visto.approval.id": str(Approval.for_call(call).id) if call.was_held else None,
        "visto.code": violation.get("code"),
        "visto.rule": violation.get("rule"),
    }


def _arguments(call: Call) -> str:
    # Cut after masking, or half a secret would not be recognised.
    text = canonical.dumps(masking.of(call).value(call.arguments))
    if len(text) <= MOST_ARGUMENT_CHARACTERS:
        return text
    return f"{text[:MOST_ARGUMENT_CHARACTERS]}… [cut from {len(text):,} characters]"


def _send(name: str, parent: Parent | None, began: int, attributes: dict[str, Any], ended: int = 0) -> str:
    known = {key: value for key, value in attributes.items() if value not in (None, "")}
    carrier = parent._asdict() if parent else {}
    return (_sender or _the_sender()).send(name, carrier, began, ended or time.time_ns(), known)


def _the_sender() -> "Sender":
    global _sender
    with _starting:
        if _sender is None:
            options = settings.TRACES
            _sender = import_module("visto_core.outbound.otlp").Sender(options.exporters, options.seconds)
        return _sender


def _after_commit(work: Callable[[], object]) -> None:
    transaction.on_commit(partial(_harmlessly, work))


def _harmlessly(work: Callable[[], object]) -> None:
    try:
        work()
    except Exception as error:
        # The decision stands. The error's message could quote a row.
        logger.error("A span was lost to %s", type(error).__name__)
