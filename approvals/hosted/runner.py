"""Advancing a hosted run until it ends or needs a person. It uses the gate as any other runtime does."""

import json
import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from uuid import UUID, uuid4

from django.db import Error as DatabaseError

from agents import registry
from agents.hosted import programs
from agents.models import REPORTED, Call, CallStatus, Run, RunStatus, Turn
from agents.planning import AgentStep, Plan, Transcript
from agents.tools import OutcomeUnknown, describe
from approvals import calls, gate, results, runs, spending
from approvals.errors import Conflict, LeaseLost
from approvals.gate import Decision
from approvals.hosted import leases
from approvals.locks import locked_call, locked_run
from policies.money import ZERO
from policies.patterns import is_tool_name
from policies.violations import LIMITS
from visto_core import canonical

logger = logging.getLogger(__name__)


def advance(run_id: UUID) -> None:
    run = leases.claim(run_id)
    if run is None:
        return
    # A database error skips the release: the lease lapses, and the sweeper recovers the run.
    with leases.kept_alive(run.id, run.lease), suppress(LeaseLost):
        try:
            _drive(run)
        except (LeaseLost, DatabaseError):
            raise
        except Exception as error:
            logger.exception("Run %s failed", run.id)
            _end(run, RunStatus.FAILED, error=describe(error))
    leases.release(run.id, run.lease)


def _drive(run: Run) -> None:
    program = programs.program_for(run.agent)
    turn = run.turns.last()
    while turn is None or _settle(run, program, turn):
        if program.spends and _is_over_budget(run):
            return
        plan = program.planner(run.input, _transcript(run))
        if plan.cost_usd or plan.tokens:
            # Before the lease is checked: it was spent, whoever has the run now.
            spending.record(run.id, uuid4().hex, plan.cost_usd, plan.tokens)
        if not plan.calls:
            return _end(run, RunStatus.COMPLETED, final_output=plan.final_output)
        turn = _store_turn(run, turn.number + 1 if turn else 1, plan)


def _is_over_budget(run: Run) -> bool:
    with locked_run(run.id, lease=run.lease) as locked:
        if refusal := spending.refusal(locked):
            locked.error = refusal.message
            runs.close(locked, RunStatus.BLOCKED, by=run.agent.actor)
    return refusal is not None


def _transcript(run: Run) -> Transcript:
    steps: dict[str, list[AgentStep]] = defaultdict(list)
    for call in run.calls.all():
        steps[call.tool_call_id.partition(".")[0]].append(_step(call))
    transcript = Transcript()
    for number, message in run.turns.values_list("number", "message_json"):
        transcript.add_turn(json.loads(message or "null"), steps[str(number)])
    return transcript


def _store_turn(run: Run, number: int, plan: Plan) -> Turn:
    plain = [asdict(proposal) for proposal in plan.calls]
    canonical.check(plain, "calls", depth=-1)
    if not all(is_tool_name(proposal.tool) for proposal in plan.calls):
        raise ValueError("The planner proposed a tool whose name is not valid.")
    if not all(isinstance(proposal.arguments, dict) for proposal in plan.calls):
        raise ValueError("The planner proposed arguments that are not an object.")
    message = canonical.dumps(plan.message) if plan.message else ""
    with locked_run(run.id, lease=run.lease):
        return run.turns.create(number=number, proposals_json=canonical.dumps(plain), message_json=message)


def _settle(run: Run, program: registry.Program, turn: Turn) -> bool:
    """Take each call of the turn as far as it goes. Say whether the planner may go on."""
    settled = True
    for position, proposal in enumerate(json.loads(turn.proposals_json), 1):
        tool = program.tools.get(proposal["tool"])
        request = gate.Request(
            f"{turn.number}.{position}", cost_usd=tool.cost_usd if tool else ZERO, **proposal
        )
        answer = gate.ask(run.id, request, lease=run.lease)
        call = answer.call
        if answer.decision == Decision.ALLOW:
            settled &= _carry_out(program, call)
        elif answer.decision in (Decision.WAIT, Decision.IN_DOUBT):
            settled = False
        elif call.status == CallStatus.DENIED and (limit := _limit_hit(call)):
            _end(run, RunStatus.BLOCKED, error=limit)
            return False
    return settled


def _limit_hit(call: Call) -> str | None:
    if call.violation and call.violation["code"] in LIMITS:
        return call.message
    # Another refusal can hide the limit, and a planner that insists would never stop.
    most = call.run.agent.current_policy.max_iterations
    return f"This run has used its {most} calls." if call.number > most else None


def _carry_out(program: registry.Program, call: Call) -> bool:
    """Say whether the outcome is known."""
    try:
        outcome = _execute(program, call)
    except OutcomeUnknown as doubt:
        with locked_call(call.id) as locked:
            if locked.status == CallStatus.RUNNING:
                locked.error = str(doubt)
                calls.mark_unknown(locked)
        return False
    # After a lapsed lease, a person or a retry may have settled the call first.
    with suppress(Conflict):
        results.report(call.id, outcome)
    return True


def _execute(program: registry.Program, call: Call) -> results.Outcome:
    if call.tool not in program.tools:
        return results.Outcome(error=f"There is no tool named {call.tool}.")
    try:
        return results.Outcome(result=program.tools[call.tool].run(call.arguments, call_id=str(call.id)))
    except (DatabaseError, OutcomeUnknown):
        # It may have acted, so this is a call in doubt and not a failure.
        raise
    except Exception as error:
        return results.Outcome(error=describe(error))


def _step(call: Call) -> AgentStep:
    error = None if call.status == CallStatus.SUCCEEDED else call.error or call.message or call.status
    note = call.message if call.was_edited and call.status in REPORTED else ""
    return AgentStep(call.tool, call.arguments, call.result, error, note)


def _end(run: Run, status: RunStatus, *, final_output: str = "", error: str = "") -> None:
    with locked_run(run.id, lease=run.lease) as locked:
        locked.final_output, locked.error = canonical.escape(final_output), canonical.escape(error)
        runs.close(locked, status, by=run.agent.actor)
