"""Advancing a hosted run until it ends or needs a person. It uses the gate as any other runtime does."""

import json
import logging
from contextlib import suppress
from dataclasses import asdict
from uuid import UUID

from django.db import Error as DatabaseError

from agents import registry
from agents.models import Call, CallStatus, Run, RunStatus, Turn
from agents.planning import AgentStep, Proposal
from agents.tools import describe
from approvals import gate, leases, results, runs
from approvals.errors import Conflict, LeaseLost
from approvals.gate import Decision
from approvals.locks import locked_run
from audit import canonical
from policies.money import ZERO
from policies.patterns import is_tool_name
from policies.violations import LIMITS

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
    program = registry.programs.get(run.agent.program)
    if program is None:
        return _end(run, RunStatus.FAILED, error=f"This worker has no program named {run.agent.program!r}.")
    turn = run.turns.last()
    while turn is None or _settle(run, program, turn):
        plan = program.planner(run.input, [_step(call) for call in run.calls.all()])
        if not plan.calls:
            return _end(run, RunStatus.COMPLETED, final_output=plan.final_output)
        turn = _store_turn(run, turn.number + 1 if turn else 1, plan.calls)


def _store_turn(run: Run, number: int, proposals: tuple[Proposal, ...]) -> Turn:
    plain = [asdict(proposal) for proposal in proposals]
    canonical.check(plain, "calls", depth=-1)
    if not all(is_tool_name(proposal.tool) for proposal in proposals):
        raise ValueError("The planner proposed a tool whose name is not valid.")
    if not all(isinstance(proposal.arguments, dict) for proposal in proposals):
        raise ValueError("The planner proposed arguments that are not an object.")
    with locked_run(run.id, lease=run.lease):
        return run.turns.create(number=number, proposals_json=canonical.dumps(plain))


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
            # After a lapsed lease, a person or a retry may have settled the call first.
            with suppress(Conflict):
                results.report(call.id, _execute(program, call))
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


def _execute(program: registry.Program, call: Call) -> results.Outcome:
    if call.tool not in program.tools:
        return results.Outcome(error=f"There is no tool named {call.tool}.")
    try:
        return results.Outcome(result=program.tools[call.tool].run(call.arguments))
    except DatabaseError:
        # It may have committed, so this is a call in doubt and not a failure.
        raise
    except Exception as error:
        return results.Outcome(error=describe(error))


def _step(call: Call) -> AgentStep:
    error = None if call.status == CallStatus.SUCCEEDED else call.error or call.message or call.status
    return AgentStep(call.tool, call.arguments, call.result, error)


def _end(run: Run, status: RunStatus, *, final_output: str = "", error: str = "") -> None:
    with locked_run(run.id, lease=run.lease) as locked:
        locked.final_output, locked.error = canonical.escape(final_output), canonical.escape(error)
        runs.close(locked, status, by=run.agent.actor)
