"""Puts cases to `enforce_policy`, and says where it decides otherwise than they expect."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta

from policies.agent_policy import AgentPolicy, History, PastCall, PolicyViolationError, enforce_policy
from policies.engine.history import add_up
from policies.engine.money import MAX_USD
from policies.engine.violations import Code
from policies.testing.cases import Call, Case

_MINUTE = timedelta(minutes=1)

# A broken rule or a misspelt tool is refused too, and would pass for a rule that works.
_ONLY_BY_NAME = (Code.RULE_ERROR, Code.TOOL_NOT_ALLOWED)


@dataclass(frozen=True)
class Miss:
    line: int
    name: str
    expected: str
    got: str
    why: str


@dataclass
class Report:
    cases: int = 0
    # The first miss of each case that has one. What follows it in the case may only be its echo.
    misses: list[Miss] = field(default_factory=list)
    # The policy's rules that decided no call.
    untested: set[str] = field(default_factory=set)


def check(policy: AgentPolicy, cases: Iterable[Case]) -> Report:
    """A policy that only observes is tested as if it enforced, or every call would be allowed."""
    policy = replace(policy, mode="enforce")
    report = Report(untested={rule.name for rule in policy.rules})
    for case in cases:
        report.cases += 1
        for call, turn, found in _decisions(policy, case):
            if found and found.code != Code.RULE_ERROR:
                report.untested -= set(_rules(found))
            if not _is_expected(call, found):
                name = f"{case.name}: {call.tool}" if case.name else call.tool
                name += f", call {turn} of {call.times}" if call.times > 1 else ""
                expected = _worded(call.expect or "", [call.rule] if call.rule else [], call.code)
                report.misses.append(Miss(call.line, name, expected, _got(found), _why(policy, call, found)))
                break
    return report


def _decisions(policy: AgentPolicy, case: Case) -> Iterator[tuple[Call, int, PolicyViolationError | None]]:
    earlier: list[Call] = []
    said: list[str] = []
    for step in case.steps:
        if isinstance(step, str):
            said.append(step)
            continue
        for turn in range(1, step.times + 1):
            if step.expect:
                yield step, turn, _decide(policy, case, step, earlier, said)
            earlier.append(step)


def _decide(
    policy: AgentPolicy, case: Case, call: Call, earlier: list[Call], said: list[str]
) -> PolicyViolationError | None:
    def past(calls: list[Call]) -> list[PastCall]:
        return [
            PastCall(each.tool, each.args, each.result, each.status, case.now - each.ago) for each in calls
        ]

    now = case.now - call.ago
    others = [other for other in case.other_runs if other.ago >= call.ago for _ in range(other.times)]
    # A call that was denied has spent nothing.
    own, counted = (
        [each for each in calls if each.status != "denied"] for calls in (earlier, earlier + others)
    )
    today = (each for each in counted if (case.now - each.ago).date() == now.date())
    try:
        return enforce_policy(
            call.tool,
            call.args,
            policy,
            len(earlier),
            min(add_up(each.cost_usd for each in own), MAX_USD),
            call_cost=call.cost_usd,
            tokens_so_far=sum(each.tokens for each in own),
            call_tokens=call.tokens,
            history=History(past(earlier), past(others), said),
            run_input=case.input,
            labels=case.labels,
            cost_today=min(add_up(each.cost_usd for each in today), MAX_USD),
            calls_last_minute=sum(each.ago - call.ago < _MINUTE for each in counted),
            requester_known=bool(case.on_behalf_of),
            now=now,
            pending=sum(each.status == "pending" for each in counted),
            agent=case.agent,
        )
    except PolicyViolationError as violation:
        return violation


def _is_expected(call: Call, found: PolicyViolationError | None) -> bool:
    if found is None:
        return call.expect == "allow"
    is_code = call.code == found.code or (call.code is None and found.code not in _ONLY_BY_NAME)
    return call.expect == _effect(found) and is_code and call.rule in (None, *_rules(found))


def _effect(found: PolicyViolationError) -> str:
    return "ask" if found.is_hold else "deny"


def _rules(found: PolicyViolationError) -> list[str]:
    return [name for name in found.demands or [found.rule] if name]


def _got(found: PolicyViolationError | None) -> str:
    return _worded(_effect(found), _rules(found), None if found.is_hold else found.code) if found else "allow"


def _worded(effect: str, rules: list[str], code: str | None) -> str:
    by = f" by rule {' and '.join(rules)}" if rules else ""
    return f"{effect}{by}" + (f" (code {code})" if code else "")


def _why(policy: AgentPolicy, call: Call, found: PolicyViolationError | None) -> str:
    if found is None:
        names = ", ".join(rule.name for rule in policy.checks_for(call.tool)[1])
        rules = f"none of its rules fired: {names}" if names else "no rule is about it"
        return f"{call.tool} is in allowed_tools, and {rules}."
    if found.code in _ONLY_BY_NAME and call.expect == "deny" and call.code is None:
        return f"{found.message} If that is what you meant to test, add `code: {found.code}`."
    if found.is_hold and "" in found.demands:
        key = "is in human_approval_required" if call.tool in policy.held else "falls under unlisted_tools"
        return f"It {key}. {found.message}"
    return found.message
