"""`enforce_policy`, the one function that decides whether a tool may run."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from policies import argument_names, explanations, rules
from policies.budgets import OverBudget
from policies.clauses import After, Command, Once, Outside, Total, Unsourced
from policies.conditions import ConditionError
from policies.definition import AgentPolicy, ApprovalTerms, Rule
from policies.history import History, PastCall, Unknowable
from policies.money import SMALLEST, ZERO, Amount, format_usd, usd
from policies.patterns import is_tool_name
from policies.rules import Situation
from policies.violations import Code, PolicyViolationError
from visto_core import canonical

__all__ = [
    "After",
    "AgentPolicy",
    "ApprovalTerms",
    "Command",
    "History",
    "Once",
    "Outside",
    "PastCall",
    "PolicyViolationError",
    "Rule",
    "Total",
    "Unsourced",
    "enforce_budget",
    "enforce_policy",
]

_STOP = "Stop and answer with what you have."


def enforce_policy(
    tool_name: str,
    arguments: Mapping[str, Any],
    policy: AgentPolicy,
    iterations_so_far: int = 0,
    cost_so_far: Amount = ZERO,
    human_approved: bool = False,
    *,
    call_cost: Amount = ZERO,
    tokens_so_far: int = 0,
    call_tokens: int = 0,
    history: History | Iterable[PastCall] = (),
    run_input: str = "",
    labels: Mapping[str, Any] | None = None,
    cost_today: Amount = ZERO,
    calls_last_minute: int = 0,
    requester_known: bool | Callable[[], bool] = False,
    paused: bool = False,
    run_closed: bool = False,
    now: datetime | None = None,
    pending: int | Callable[[], int] = 0,
    agent: str = "",
) -> PolicyViolationError | None:
    """Return if the call may run now; otherwise raise PolicyViolationError.

    In observe mode, what would have been raised is returned. Every "so far" leaves this call out.
    """
    cost = usd(call_cost)
    call = Situation(
        tool=tool_name,
        arguments=arguments,
        history=history if isinstance(history, History) else History(history),
        now=now or datetime.now(UTC),
        run_input=run_input,
        labels=labels or {},
        iterations=iterations_so_far,
        cost_usd=usd(cost_so_far),
        agent=agent,
    )
    if binding := _beyond_policy(call, paused, run_closed):
        raise _addressed(binding, call, policy)
    found = (
        _not_permitted(call, policy)
        or _over_a_limit(call, policy, cost, tokens_so_far + call_tokens, cost_today, calls_last_minute)
        or _against_a_check(call, policy, human_approved is True, requester_known)
    )
    if found and found.is_hold:
        found = too_many_pending(policy, pending) or found
    if found and not policy.observes:
        raise _addressed(found, call, policy)
    return found and _addressed(found, call, policy)


def enforce_budget(
    policy: AgentPolicy,
    cost_so_far: Amount,
    tokens_so_far: int = 0,
    *,
    cost_today: Amount = ZERO,
    paused: bool = False,
) -> PolicyViolationError | None:
    """`enforce_policy` for a request to a model, whose cost is not known before it is made."""
    request = Situation("model", {}, History(), datetime.now(UTC), "", {}, -1, usd(cost_so_far))
    if binding := _beyond_policy(request, paused, run_closed=False):
        raise _addressed(binding, request, policy)
    # A request is no call, so it meets no limit on calls. It does need some budget left.
    least = SMALLEST if request.cost_usd or usd(cost_today) else ZERO
    found = _over_a_limit(request, policy, least, tokens_so_far + 1, cost_today, last_minute=-1)
    if found and not policy.observes:
        raise _addressed(found, request, policy)
    return found and _addressed(found, request, policy)


def _addressed(violation: PolicyViolationError, call: Situation, policy: AgentPolicy) -> PolicyViolationError:
    violation.tool, violation.arguments = call.tool, call.arguments
    violation.policy, violation.redact = policy.name, policy.redact
    return violation


def _beyond_policy(call: Situation, paused: bool, run_closed: bool) -> PolicyViolationError | None:
    """What no policy, and so no observe mode, can lift."""
    if run_closed:
        return PolicyViolationError("This run is closed. Start a new run.", code=Code.RUN_CLOSED)
    if paused:
        return PolicyViolationError("This agent has been paused. Stop, and say so.", code=Code.AGENT_PAUSED)
    if not is_tool_name(call.tool):
        message = "A tool's name is 1 to 128 of A-Z a-z 0-9 _ . : / -. Use a tool that you were given."
        return PolicyViolationError(message, code=Code.TOOL_NOT_ALLOWED)
    try:
        if not isinstance(call.arguments, dict):
            problem = "or repeat a key, or have a number with more digits than a float holds"
            raise canonical.UnclearJSON(f"The arguments are not a JSON object, {problem}.")
        canonical.check(call.arguments, "arguments")
    except canonical.UnclearJSON as error:
        return PolicyViolationError(f"{error} Correct the arguments.", code=Code.INVALID_ARGUMENTS)
    if argument_names.have_two_readings(call.arguments):
        # It names no key, since one inside a masked argument may be a secret.
        message = (
            'A name in the arguments has two readings, as in {"a": {"b": 1}, "a.b": 2}. '
            "Send the object or the key with the dot, and not both."
        )
        return PolicyViolationError(message, code=Code.INVALID_ARGUMENTS)
    return None


def _not_permitted(call: Situation, policy: AgentPolicy) -> PolicyViolationError | None:
    if call.tool in policy.permitted:
        return None
    message = f"{call.tool} is not allowed. Use another tool, or say that you cannot do this."
    return PolicyViolationError(message, code=Code.TOOL_NOT_ALLOWED)


def _over_a_limit(
    call: Situation, policy: AgentPolicy, cost: Decimal, tokens: int, cost_today: Amount, last_minute: int
) -> PolicyViolationError | None:
    limits: tuple[tuple[str, Any, Code, str], ...] = (
        ("max_iterations", call.iterations + 1, Code.MAX_ITERATIONS, "A run may make {} calls. " + _STOP),
        ("max_cost_usd", call.cost_usd + cost, Code.MAX_COST, "A run may spend {} USD. " + _STOP),
        ("max_tokens", tokens, Code.MAX_TOKENS, "A run may use {} tokens. " + _STOP),
        (
            "max_cost_usd_per_day",
            usd(cost_today) + cost,
            Code.MAX_COST,
            "An agent may spend {} USD a day. " + _STOP,
        ),
        (
            "max_calls_per_minute",
            last_minute + 1,
            Code.RATE_LIMIT,
            "An agent may make {} calls a minute. Wait, then retry.",
        ),
    )
    for key, observed, code, sentence in limits:
        limit = getattr(policy, key)
        # Written so that NaN refuses.
        if limit is not None and not observed <= limit:
            shown = format_usd(limit) if isinstance(limit, Decimal) else limit
            message = "This call would pass a limit. " + sentence.format(shown)
            return PolicyViolationError(message, code=code, limit=limit, observed=observed)
    return None


def too_many_pending(policy: AgentPolicy, pending: int | Callable[[], int]) -> PolicyViolationError | None:
    if policy.max_pending is None:
        return None
    with_this = (pending() if callable(pending) else pending) + 1
    if with_this <= policy.max_pending:
        return None
    message = (
        f"This call would pass a limit. An agent may have {policy.max_pending} calls waiting for approval. "
        "Wait for those, then retry."
    )
    return PolicyViolationError(message, code=Code.RATE_LIMIT, limit=policy.max_pending, observed=with_this)


def _against_a_check(
    call: Situation, policy: AgentPolicy, approved: bool, requester_known: bool | Callable[[], bool]
) -> PolicyViolationError | None:
    schemas, its_rules = policy.checks_for(call.tool)
    asking: list[Rule] = []
    rule = None
    try:
        for schema in schemas:
            if problem := schema.check(call.arguments):
                return PolicyViolationError(
                    f"{problem} Correct it and try again.", code=Code.INVALID_ARGUMENTS
                )
        for rule in its_rules:
            if not rules.fires(rule, call):
                continue
            if rule.effect == "deny":
                message = f"Rule {rule.name} refuses this call. {explanations.of(rule, call)}"
                return PolicyViolationError(message, code=rules.code(rule), rule=rule.name)
            asking.append(rule)
    except (ConditionError, OverBudget, Unknowable, RecursionError, OverflowError) as error:
        detail = f" ({error})" if not policy.redact or _quotes_only_the_rule(error, rule) else ""
        why = f"{detail}. Check that each argument is present and of its type"
        what = f"Rule {rule.name}" if rule else "The tool's schema"
        why = f": {error}" if isinstance(error, OverBudget | Unknowable) else why
        message = f"{what} could not be evaluated{why}."
        return PolicyViolationError(message, code=Code.RULE_ERROR, rule=rule.name if rule else None)
    return _hold(call, policy, asking, approved, requester_known)


def _quotes_only_the_rule(error: Exception, rule: Rule | None) -> bool:
    """CEL's message can quote a value, even as the key that it did not find."""
    missing = re.fullmatch(r'Key not found in map : "?(\w+)"?', str(error))
    return bool(missing and rule and rule.when and missing[1] in rule.when)


def _hold(
    call: Situation, policy: AgentPolicy, asking: list[Rule], approved: bool, known: bool | Callable[[], bool]
) -> PolicyViolationError | None:
    names = [rule.name for rule in asking] + ([""] if policy.always_holds(call.tool) else [])
    if not names:
        return None
    demands = {name: policy.terms[name] for name in names}
    strict = [name for name in names if demands[name].four_eyes]
    if strict and not (known() if callable(known) else known):
        message = "Under four_eyes the run must name a known person in on_behalf_of. Start a run that does."
        return PolicyViolationError(message, code=Code.RULE, rule=strict[0] or "four_eyes")
    if approved:
        return None
    reasons = "".join(f" Rule {rule.name} asks. {explanations.of(rule, call)}".rstrip() for rule in asking)
    message = f"{call.tool} needs a person's approval.{reasons} Wait for the decision."
    return PolicyViolationError(message, code=Code.APPROVAL_REQUIRED, rule=names[0] or None, demands=demands)
