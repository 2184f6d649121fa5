"""Recording what a tool did. It has happened, so no policy or limit applies."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.contrib.auth.models import AbstractUser
from django.utils import timezone
from django.utils.translation import gettext as _

from agents import masking
from agents.models import REPORTED, UNREPORTED, Agent, Call, CallStatus
from approvals import calls
from approvals.errors import Conflict
from approvals.locks import locked_call
from audit import log, prepared
from policies.money import ZERO
from visto_core import canonical


@dataclass(frozen=True)
class Outcome:
    result: Any = None
    error: str | None = None
    # None leaves what the call reserved.
    cost_usd: Decimal | None = None
    tokens: int | None = None

    @property
    def stored(self) -> tuple[str, str, str]:
        """The call's status, result and error."""
        if self.error is None:
            return CallStatus.SUCCEEDED, canonical.dumps(canonical.storable(self.result)), ""
        return CallStatus.FAILED, "", canonical.escape(self.error)


def report(call_id: UUID, outcome: Outcome, *, owner: Agent | None = None) -> Call:
    stored = outcome.stored
    with locked_call(call_id, owner=owner) as call:
        if owner and call.run.hosted:
            raise Conflict("A hosted run reports its own results.")
        if call.status in REPORTED and stored == (call.status, call.result_json, call.error):
            return call
        if call.status in REPORTED:
            raise Conflict("This call already has a different result.")
        if call.status not in UNREPORTED:
            raise Conflict(f"This call is {call.status}. Only a running or unknown call takes a result.")
        is_audited = call.was_held or call.status == CallStatus.UNKNOWN
        _store(call, outcome)
        if is_audited:
            digests = {"digest": call.digest, "result_digest": canonical.sha256(call.result_json)}
            log.record(
                "call.executed",
                actor=call.run.agent.actor,
                about=call.subject,
                data={"status": call.status, **digests},
            )
    return call


def settle(call_id: UUID, *, by: AbstractUser, ran: bool, note: str) -> Call:
    """A person has found out what became of an unknown call. The agent gets their note as its result."""
    with locked_call(call_id) as call:
        if call.status != CallStatus.UNKNOWN:
            raise Conflict(_("This call has already been settled."))
        _store(call, Outcome(result=note) if ran else Outcome(error=f"It did not run. {note}", cost_usd=ZERO))
        comment = masking.redactor(call.run, [call]).mask(note)
        log.record(
            "call.settled", actor=by, about=call.subject, data={"status": call.status, "comment": comment}
        )
    return call


def _store(call: Call, outcome: Outcome) -> None:
    was_unknown = call.status == CallStatus.UNKNOWN
    calls.charge(
        call,
        call.cost_usd if outcome.cost_usd is None else outcome.cost_usd,
        call.tokens if outcome.tokens is None else outcome.tokens,
    )
    call.status, call.result_json, call.error = outcome.stored
    call.deadline, call.finished_at = None, timezone.now()
    prepared.save(call, "status", "result_json", "error", "cost_usd", "tokens", "deadline", "finished_at")
    if was_unknown:
        calls.announce(call)
