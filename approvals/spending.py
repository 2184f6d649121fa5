"""What a run spends on models, apart from its calls."""

from decimal import Decimal
from uuid import UUID

from django.utils import timezone

from agents import lookups, usage
from agents.models import Agent, Origin, Run
from agents.planning import MAX_CALLS
from approvals.errors import Conflict
from approvals.judging import bounded
from approvals.locks import locked_run
from audit import log
from policies.agent_policy import PolicyViolationError, enforce_budget
from policies.money import ZERO


def record(
    run_id: UUID, id: str, cost_usd: Decimal = ZERO, tokens: int = 0, *, owner: Agent | None = None
) -> Run:
    """It has been spent, so no budget refuses it. An id counts once."""
    with locked_run(run_id, owner=owner) as run:
        if run.origin != Origin.LIVE or (owner and run.hosted):
            raise Conflict("Only a live run of an external agent takes usage.")
        if run.spends.filter(key=id).exists():
            return run
        if run.model_requests >= MAX_CALLS:
            raise Conflict(f"A run takes at most {MAX_CALLS:,} usage reports. Start a new run.")
        if run.agent.current_policy.max_cost_usd_per_day is not None:
            usage.add(run.agent, cost_usd)
        run.active_at = timezone.now()
        run.spends.create(key=id, agent=run.agent, cost_usd=cost_usd, tokens=tokens, created_at=run.active_at)
        run.cost_usd += cost_usd
        run.tokens += tokens
        run.model_requests += 1
        run.save(update_fields=["cost_usd", "tokens", "model_requests", "active_at"])
    return run


def refusal(run: Run) -> PolicyViolationError | None:
    """Why this locked run may not ask its model again, if it may not. That is logged."""
    agent, policy = run.agent, run.agent.current_policy
    today = ZERO if policy.max_cost_usd_per_day is None else usage.cost_today(agent)
    try:
        found = enforce_budget(
            policy,
            bounded(run.cost_usd),
            run.tokens,
            cost_today=bounded(today),
            paused=lookups.is_paused(agent.pk),
        )
        action = "policy.observed"
    except PolicyViolationError as violation:
        found, action = violation, "policy.violation"
    if found:
        data = {**found.to_dict(), "policy_version": agent.policy.current and agent.policy.current.number}
        log.record(action, actor=agent.actor, about=run.subject, code=found.code, data=data)
    return found if action == "policy.violation" else None
