"""Mistakes that only show across the parts of a policy."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict

from policies.clauses.base import WrittenInCel
from policies.clauses.registry import Clauses
from policies.engine import conditions, equality, schemas
from policies.engine.kinds import READ_ONLY
from policies.engine.patterns import overlap
from policies.format.definition import DEFAULT_EXPIRY, AgentPolicy, ApprovalTerms
from policies.format.spelling import suggest
from policies.format.syntax import Path

EmptyGroups = Callable[[Iterable[str]], Iterable[str]]
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")


def errors(policy: AgentPolicy) -> Iterator[tuple[Path, str]]:
    permitted = _permitted(policy)
    yield from _kinds_misused(policy)
    for path, tool in _tools_named(policy):
        if tool not in permitted and not any(overlap(tool, pattern) for pattern in permitted):
            hint = suggest(tool, permitted) or "Add it to allowed_tools, or remove this."
            yield path, f"{tool} is never permitted, so this would never apply. {hint}"
    for tool, schema in policy.schemas.items():
        flaw = schemas.unbounded_part(schema)
        if flaw:
            yield ("schemas", tool), flaw
    yield from _escalation(("approval",), policy.terms[""])
    if policy.approval.by:
        yield ("approval", "by"), "Only a rule can ask the requester. Move this to the rule's `approval`."
    for index, rule in enumerate(policy.rules):
        if rule.approval and rule.effect == "deny":
            yield ("rules", index, "approval"), "Nobody can approve what a rule denies. Use `effect: ask`."
        elif rule.approval and rule.approval.by:
            for key, value in asdict(rule.approval).items():
                if value is not None and key not in ("by", "expires_after", "then"):
                    advice = "To ask an operator too, add a second rule."
                    yield ("rules", index, "approval", key), f"{key} is not for the requester. {advice}"
        elif rule.approval:
            yield from _escalation(("rules", index, "approval"), policy.terms[rule.name])


def warnings(policy: AgentPolicy) -> Iterator[tuple[Path, str]]:
    """Find what is valid, but looks like a slip that leaves a tool open."""
    free = [tool for tool in sorted(policy.allowed_tools) if tool not in policy.held]
    for held in sorted(set(policy.human_approval_required) - set(policy.allowed_tools)):
        alike = difflib.get_close_matches(held, free, n=10, cutoff=0.88)
        if twin := next((each for each in alike if _differ_by_a_slip(held, each)), None):
            yield ("human_approval_required",), f"{held} is held, but {twin} runs freely. Is one misspelt?"
    for name in sorted(policy.redact):
        if " " in name:
            yield ("redact",), f"{name!r} is read as one name. Is a comma missing?"
    for index, rule in enumerate(policy.rules):
        if rule.approval and rule.approval.grantable and not rule.can_be_granted:
            yield (
                ("rules", index, "approval", "grantable"),
                "No grant covers a call that this rule asks about.",
            )
    permitted = _permitted(policy)
    for name, members in policy.kinds.items():
        for index, member in enumerate(members):
            for tool in sorted(member.tool):
                # No error, since a run may have called it under an earlier version.
                if not any(overlap(tool, pattern) for pattern in permitted):
                    yield (
                        ("kinds", name, index),
                        f"{tool} is never permitted. {suggest(tool, permitted)}".strip(),
                    )
    for path, written in _cel_written(policy):
        if written.compares_an_optional:
            yield path, f"This would refuse the call. {equality.HAS_AN_OPTIONAL}."
    if policy.observes:
        yield ("mode",), "This policy only observes: it refuses and holds nothing."


def _cel_written(policy: AgentPolicy) -> Iterator[tuple[Path, conditions.Condition | conditions.Expression]]:
    places: dict[Path, Clauses] = {("rules", index): rule for index, rule in enumerate(policy.rules)}
    for name, members in policy.kinds.items():
        places |= {("kinds", name, index): member for index, member in enumerate(members)}
    for path, place in places.items():
        for key, clause in place.clauses.items():
            if isinstance(clause, WrittenInCel):
                yield (*path, key), conditions.compiled(str(clause))
    for name, fact in policy.facts.items():
        for argument, source in fact.with_.items():
            yield ("facts", name, "with", argument), conditions.expression(source)


def _differ_by_a_slip(one: str, other: str) -> bool:
    """Compare only the words that differ: an API's tools share most of theirs, and differ in the verb."""
    ones, others = _WORD.findall(one), _WORD.findall(other)
    shared = {word.lower() for word in ones} & {word.lower() for word in others}
    first = "".join(word.lower() for word in ones if word.lower() not in shared)
    second = "".join(word.lower() for word in others if word.lower() not in shared)
    return difflib.SequenceMatcher(None, first, second).ratio() >= 0.75


def unstaffed(policy: AgentPolicy, empty_groups: EmptyGroups) -> Iterator[tuple[Path, str]]:
    named = groups_named(policy)
    empty = set(empty_groups(named.values())) if named else set()
    for path, group in named.items():
        if group in empty:
            yield path, f"Nobody who may decide is in the group {group}. Is it misspelt?"


def groups_named(policy: AgentPolicy) -> dict[Path, str]:
    places: dict[Path, ApprovalTerms | None] = {("approval",): policy.approval}
    places |= {("rules", index, "approval"): rule.approval for index, rule in enumerate(policy.rules)}
    named: dict[Path, str] = {}
    for path, terms in places.items():
        for key in ("group", "escalate_to"):
            group = getattr(terms, key, None)
            if group:
                named[(*path, key)] = group
    return named


def _permitted(policy: AgentPolicy) -> set[str]:
    permitted = {*policy.allowed_tools, *policy.human_approval_required}
    if policy.unlisted_tools == "ask":
        permitted.add("*")
    return permitted


def _kinds_misused(policy: AgentPolicy) -> Iterator[tuple[Path, str]]:
    for index, rule in enumerate(policy.rules):
        path = ("rules", index, "kind")
        if not (rule.tools.names or rule.tools.wildcards):
            yield (
                path,
                "None of the rule's tools is of this kind, so it would never apply.",
            )
        if rule.spans_runs and rule.tool is None and READ_ONLY in (rule.kind or ()):
            yield (
                path,
                f"Calls are counted by tools' names, and {READ_ONLY} gives none. Add `tool`.",
            )


def _tools_named(policy: AgentPolicy) -> Iterator[tuple[Path, str]]:
    for name, fact in policy.facts.items():
        for tool in sorted(fact.for_):
            yield ("facts", name, "for"), tool
    for section in ("schemas", "summaries"):
        for tool in getattr(policy, section):
            yield (section, tool), tool
    for index, rule in enumerate(policy.rules):
        for tool in sorted(rule.tool or ()):
            yield ("rules", index, "tool"), tool
        for key, clause in rule.clauses.items():
            for inner_key, tools in clause.tools_named().items():
                for tool in sorted(tools):
                    yield ("rules", index, key, inner_key), tool


def _escalation(path: Path, terms: ApprovalTerms) -> Iterator[tuple[Path, str]]:
    if (terms.escalate_after is None) != (terms.escalate_to is None):
        yield path, "escalate_after and escalate_to go together. Give both."
    elif terms.escalate_after and terms.escalate_after >= (terms.expires_after or DEFAULT_EXPIRY):
        yield path, "The request would expire before it escalates. Shorten escalate_after."
