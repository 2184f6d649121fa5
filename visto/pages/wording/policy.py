"""A policy in plain words."""

from collections.abc import Collection, Iterator

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from policies.clauses import Command, Total, Unsourced
from policies.definition import AgentPolicy, ApprovalTerms, Rule
from policies.fields import format_duration
from policies.money import format_usd, usd


def sentences(policy: AgentPolicy) -> Iterator[str]:
    free = [tool for tool in policy.allowed_tools if tool not in policy.held]
    named = {*policy.allowed_tools, *policy.human_approval_required}
    if free and "*" not in free:
        yield _("May use %(tools)s.") % {"tools": _names(free)}
    if "*" in policy.human_approval_required:
        yield _("Every tool needs approval.") + " " + terms(policy.terms[""])
    elif policy.human_approval_required:
        held = _("Always needs approval for %(tools)s.") % {"tools": _names(policy.human_approval_required)}
        yield f"{held} {terms(policy.terms[''])}"
    if "*" in free:
        yield _("May use any other tool.") if policy.human_approval_required else _("May use any tool.")
    elif "*" not in named and policy.unlisted_tools == "ask":
        asks = _("Any other tool needs approval.") if named else _("Every tool needs approval.")
        yield f"{asks} {terms(policy.terms[''])}"
    elif "*" not in named:
        yield _("Any other tool is refused.") if named else _("Every tool is refused.")
    yield _("A run may make %(calls)d calls and spend %(cost)s USD.") % {
        "calls": policy.max_iterations,
        "cost": format_usd(usd(policy.max_cost_usd)),
    }
    if policy.max_tokens is not None:
        yield _("A run may use %(count)d tokens.") % {"count": policy.max_tokens}
    if policy.max_cost_usd_per_day is not None:
        yield _("An agent may spend %(cost)s USD a day.") % {
            "cost": format_usd(usd(policy.max_cost_usd_per_day))
        }
    if policy.max_calls_per_minute is not None:
        yield _("An agent may make %(count)d calls a minute.") % {"count": policy.max_calls_per_minute}
    if policy.max_pending is not None:
        yield _("An agent may have %(count)d calls waiting for approval.") % {"count": policy.max_pending}
    if policy.schemas:
        yield _("The arguments of %(tools)s must fit a schema.") % {"tools": _names(policy.schemas)}
    if policy.redact:
        yield _("These arguments are masked: %(names)s.") % {"names": _names(policy.redact)}
    if policy.audit_allowed:
        yield _("Allowed calls are written to the audit log too.")


def rules(policy: AgentPolicy) -> list[tuple[Rule, str]]:
    return [
        (each, f"{rule(each)} {terms(policy.terms[each.name])}" if each.effect == "ask" else rule(each))
        for each in policy.rules
    ]


def statements(policy: AgentPolicy) -> list[str]:
    """All of it, for comparing two versions."""
    return [*sentences(policy), *(f"{each.name}: {sentence}" for each, sentence in rules(policy))]


def rule(rule: Rule) -> str:
    clauses = []
    if rule.when:
        clauses.append(_("when %(condition)s") % {"condition": " ".join(rule.when.split())})
    if after := rule.after:
        same = [ours if ours == theirs else f"{ours} = {theirs}" for ours, theirs in after.same.items()]
        clause = _("unless %(tools)s has succeeded in the run") % {"tools": _names(after.tool)}
        clauses.append(clause + _matching(same) + _within(after))
    if once := rule.once:
        matching = " " + _("with the same arguments") if once.same is None else _matching(once.same)
        clauses.append(_("if the agent has already made such a call") + matching + _within(once))
    if rule.unsourced:
        clauses.append(_unsourced(rule.unsourced))
    if rule.total:
        clauses.append(_total(rule.total))
    if rule.command:
        clauses.append(_command(rule.command))
    if outside := rule.outside:
        clause = _("unless %(name)s is a path inside %(folders)s")
        clauses.append(clause % {"name": outside.arg, "folders": _names(outside.of)})
    opening = _("Refuses %(tools)s") if rule.effect == "deny" else _("Asks about %(tools)s")
    when = _(", and ").join(clauses) or _("always")
    return f"{opening % {'tools': _names(rule.tool)}} {when}."


def terms(terms: ApprovalTerms) -> str:
    count = terms.quorum or 1
    if terms.group:
        who = ngettext(
            "%(count)d member of %(group)s must approve", "%(count)d members of %(group)s must approve", count
        )
    else:
        who = ngettext("%(count)d operator must approve", "%(count)d operators must approve", count)
    words = who % {"count": count, "group": terms.group}
    if terms.expires_after:
        words += " " + _("within %(time)s") % {"time": format_duration(terms.expires_after)}
    if terms.four_eyes:
        words += _(", and not the person that the run acts for")
    if terms.fresh_login:
        words += _(", having logged in within the last %(time)s") % {
            "time": format_duration(terms.fresh_login)
        }
    if terms.escalate_after:
        later = {"time": format_duration(terms.escalate_after), "group": terms.escalate_to}
        words += _("; after %(time)s it goes to %(group)s too") % later
    if terms.grantable:
        longest = {"time": format_duration(terms.grantable)}
        words += _("; an approval may cover calls like it for up to %(time)s") % longest
    return words + "."


def _unsourced(unsourced: Unsourced) -> str:
    names = _("any argument") if "*" in unsourced.args else _names(unsourced.args)
    if unsourced.tools is not None and not unsourced.tools:
        return _("if a value of %(names)s is not in the user's words") % {"names": names}
    clause = _("if a value of %(names)s is neither in the user's words nor in an earlier result of %(tools)s")
    return clause % {"names": names, "tools": _names(unsourced.tools or ["*"])}


def _total(total: Total) -> str:
    if total.of:
        clause = _("if the agent's total of %(name)s would pass %(limit)s")
    else:
        clause = _("if the agent's count of such calls would pass %(limit)s")
    return clause % {"name": total.of, "limit": f"{total.over:f}"} + _matching(total.same) + _within(total)


def _command(command: Command) -> str:
    if command.runs:
        clause = _("if the shell line in %(name)s may run %(commands)s")
    else:
        clause = _("unless the shell line in %(name)s plainly runs only %(commands)s")
    return clause % {"name": command.arg, "commands": _names(command.runs or command.other_than or ())}


def _matching(names: Collection[str]) -> str:
    return " " + _("with the same %(names)s") % {"names": _names(names)} if names else ""


def _within(clause: object) -> str:
    within = getattr(clause, "within", None)
    return " " + _("in the last %(time)s") % {"time": format_duration(within)} if within else ""


def _names(names: Collection[str]) -> str:
    return _("any tool") if "*" in names else ", ".join(sorted(names))
