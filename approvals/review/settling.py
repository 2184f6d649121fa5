"""Who may settle a call. A team's word must not change what the baseline knows of earlier calls."""

from django.core.exceptions import PermissionDenied
from django.utils.translation import gettext as _

from agents.history import kind_marks
from agents.models import Call
from agents.read_only import ReadOnlyTools
from policies.agent_policy import AgentPolicy
from policies.clauses.base import Clause, NamesKinds, Needs
from policies.engine.counting import CountsCalls
from policies.engine.kinds import OfKind
from policies.engine.patterns import ToolSet
from visto_core.actors import Actor


def require_a_say(call: Call, *, ran: bool, by: Actor) -> None:
    """Take a locked call."""
    first = call.run.agent.policies[0]
    if by.all_teams or not first.baseline or first.observes:
        return
    if _reads_the_outcome(first, call.tool) or (not ran and _counts(first, call)):
        words = _("The baseline %(name)s goes by this call, so only a person with all teams can say that.")
        raise PermissionDenied(words % {"name": first.name})


def _counts(policy: AgentPolicy, call: Call) -> bool:
    """Say whether `once`, `total` or `seen` counts the call for as long as it may have run."""
    if any(call.tool in grouping.tools for grouping in policy.groupings):
        return True
    agent, read_only = call.run.agent.name, ReadOnlyTools.of_run(call.run)
    return any(kind_marks.is_of(call, OfKind(kind, agent, read_only)) for kind in policy.kinds_looked_for)


def _reads_the_outcome(policy: AgentPolicy, tool: str) -> bool:
    patterns = [fact.tool for fact in policy.facts.values()]
    for rule in policy.rules:
        for clause in rule.clauses.values():
            patterns += _tools_read(clause)
    return tool in ToolSet(patterns, ignore_case=True)


def _tools_read(clause: Clause) -> list[str]:
    if Needs.RUN_CALLS not in clause.needs() or isinstance(clause, CountsCalls | NamesKinds):
        return []
    return [name for names in clause.tools_named().values() for name in names] or ["*"]
