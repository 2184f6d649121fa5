"""The simple agent's planner: one call for each request in the query, in order."""

from collections.abc import Sequence

from agents.planning import AgentStep, Plan
from agents.simple import answers, clauses
from agents.simple.arguments import Context, NothingEarlier, propose
from agents.simple.language import Unclear, is_spanish, tidy


def plan(query: str, steps: Sequence[AgentStep]) -> Plan:
    spanish = is_spanish(query)
    if any(step.error is not None for step in steps):
        return Plan(final_output=answers.report(steps, spanish))
    try:
        requests = clauses.read(tidy(query)) if query.strip() else []
        remaining = requests[len(steps) :]
        if not requests or (steps and steps[-1].result == []):
            skipped = ("I did not do the rest.", "No he hecho el resto.")[spanish]
            closing = skipped if remaining else answers.HELP[spanish]
            return Plan(final_output=answers.report(steps, spanish, closing))
        if not remaining:
            return Plan(final_output=answers.report(steps, spanish))
        if not steps:
            _ask_before_starting(remaining[1:], spanish)
        return Plan(calls=(propose(remaining[0], Context(steps, spanish)),))
    except Unclear as unclear:
        return Plan(final_output=answers.report(steps, spanish, unclear.question(spanish)))


def _ask_before_starting(later: Sequence[clauses.Clause], spanish: bool) -> None:
    """Otherwise the corrected query would repeat the steps already taken, a payment perhaps."""
    for clause in later:
        try:
            propose(clause, Context((), spanish))
        except NothingEarlier:
            continue
