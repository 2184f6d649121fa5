"""The arguments of a held call that its policies' clauses can lay out for the person who decides."""

from collections.abc import Iterator, Mapping
from typing import Any

from approvals.models import Approval
from policies.clauses.base import Clause, Exhibit, Exhibits, NamesKinds
from policies.engine.history import argument
from policies.format.definition import Rule


def of(approval: Approval, shown: Mapping[str, Any]) -> list[Exhibit]:
    """Give it the stored approval, and the arguments as its reader may see them."""
    call = approval.call
    rules = [rule for policy in call.judged_by for rule in policy.checks_for(call.tool)[1]]
    found: dict[str, Exhibit] = {}
    # Of two rules that read one argument the first has the say, so a team cannot reword the baseline's.
    for rule in rules:
        for clause in _clauses(rule, call.tool):
            exhibit = clause.exhibit(shown) if isinstance(clause, Exhibits) else None
            # What is said of a masked text need not be true of the one that would run.
            if exhibit and argument(shown, exhibit.arg) == argument(call.arguments, exhibit.arg):
                found.setdefault(exhibit.arg, exhibit)
    return list(found.values())


def _clauses(rule: Rule, tool: str) -> Iterator[Clause]:
    """Yield the rule's own clauses, and those by which its kinds judge this tool."""
    for clause in rule.clauses.values():
        yield clause
        for kind in clause.kinds if isinstance(clause, NamesKinds) else ():
            for member in kind.members:
                if tool in member.tools:
                    yield from member.clauses.values()
