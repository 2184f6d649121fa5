"""Letting some calls of one tool past one hold. Every other call is decided as it was."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import count

from policies import files
from policies.editing import splicing
from policies.editing.edit import Edit
from policies.engine.patterns import is_tool_name, matches
from policies.format.definition import AgentPolicy
from policies.format.syntax import Path

HELD, ALLOWED = "human_approval_required", "allowed_tools"
_LONGEST_MESSAGE = 1000


@dataclass(frozen=True)
class Exemption:
    """The calls that need no longer wait. With no `at_most`, all those of the tool."""

    tool: str
    # The rule that asks, or nothing for a tool that is always held.
    rule: str = ""
    # By dotted names: each must be a number from 0 to its bound.
    at_most: Mapping[str, int | float] = field(default_factory=dict)
    # The argument that names the currency, and what it must be.
    currency: tuple[str, str] | None = None
    # With `at_most`: the arguments that a call may have, if given. Any other could be a fee with no bound.
    only: Collection[str] = ()

    def __post_init__(self) -> None:
        # All of these come from agents, and go into a condition.
        names = [*self.at_most, *(self.currency or ()), *self.only]
        if not is_tool_name(self.tool) or not all(map(can_be_named, names)):
            raise ValueError("Only plain names can stand in a condition.")


def can_be_named(path: str) -> bool:
    reserved = ("true", "false", "null", "in")
    return all(key.isascii() and key.isidentifier() and key not in reserved for key in path.split("."))


def lifted(source: str, exemption: Exemption, note: str, message: str = "") -> str:
    """Make that change to the policy's text, with `note` as a comment. A rule for the rest gets `message`.

    Raises InvalidFile if the result would be past a limit of policy files.
    """
    policy = files.parse(source)
    edit = Edit(source)
    # Where the change is: a key, or the rule that has a new condition.
    if exemption.rule:
        place = _from_a_rule(edit, policy, exemption)
    else:
        place = _from_the_list(edit, policy, exemption)
    if 0 < len(message) <= _LONGEST_MESSAGE and isinstance(place[-1], int):
        edit.set((*place, "message"), message)
    edit.splice(splicing.with_comment, place, note)
    return edit.result(note)


def _from_a_rule(edit: Edit, policy: AgentPolicy, exemption: Exemption) -> Path:
    index, rule = next(each for each in enumerate(policy.rules) if each[1].name == exemption.rule)
    if rule.effect != "ask":
        raise ValueError("Only a hold can be lifted.")
    # Where unlisted tools are permitted, so is every other spelling of this one.
    # A kind may be shared by other rules, so it is left as it is.
    named = rule.tool if rule.tool and not rule.kind else ()
    is_named = policy.unlisted_tools == "deny" and _is_only_it(policy, named, exemption.tool)
    if exemption.at_most or not is_named:
        still = _still_held(exemption, is_alone=is_named and len(named) == 1)
        if rule.when:
            # A comment would swallow the bracket.
            end = "\n" if "//" in rule.when else ""
            # Not `&&`, under which a condition that cannot be evaluated would no longer refuse the call.
            still = f"({rule.when}{end}) ? {still} : false"
        edit.set(("rules", index, "when"), still)
        return ("rules", index)
    if len(named) > 1:
        edit.remove(("rules", index, "tool"), exemption.tool)
        return ("rules", index, "tool")
    edit.remove(("rules",), edit.document["rules"][index])
    return ("rules",)


def _from_the_list(edit: Edit, policy: AgentPolicy, exemption: Exemption) -> Path:
    """Take the tool off the list. A rule with the same terms holds whatever else the entry held."""
    tool = exemption.tool
    if tool not in policy.permitted:
        raise ValueError("Only a hold can be lifted.")
    entries = _covering(policy.human_approval_required, tool)
    for entry in entries:
        edit.remove((HELD,), entry)
    # The list permits too, so what leaves it must not be refused.
    for entry in entries if tool in policy.listed else [*entries, tool]:
        if not any(
            entry == each or ("*" not in entry and matches(each, entry)) for each in policy.allowed_tools
        ):
            edit.add((ALLOWED,), entry)
    if not exemption.at_most and (not entries or _is_only_it(policy, entries, tool)):
        return (ALLOWED,)
    stem = re.sub(r"[/:]", "-", tool).lstrip(".-")[:40] or "tool"
    is_about_amounts = exemption.at_most and entries in ([], [tool])
    stem = f"{stem}-unusual-amount" if is_about_amounts else f"held-except-{stem}"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    name = next(each for each in names if each not in {rule.name for rule in policy.rules})
    when = _still_held(exemption, is_alone=not entries or _is_only_it(policy, entries, tool))
    if not entries:
        # The list held no other spelling of it, so this rule must not begin to.
        when = f"tool == '{tool}' && {when}"
    edit.add(("rules",), {"name": name, "tool": entries or [tool], "when": when, "effect": "ask"})
    return ("rules", len(policy.rules))


def _covering(patterns: Collection[str], tool: str) -> list[str]:
    return sorted(each for each in patterns if matches(each.lower(), tool.lower()))


def _has_other_spellings(policy: AgentPolicy, tool: str) -> bool:
    """Holds ignore letter case, so one of `pay` also holds `PAY`, where a list has that."""
    return bool({*_covering([*policy.allowed_tools, *policy.human_approval_required], tool)} - {tool})


def _is_only_it(policy: AgentPolicy, patterns: Collection[str], tool: str) -> bool:
    return _covering(patterns, tool) == [tool] and not _has_other_spellings(policy, tool)


def _still_held(exemption: Exemption, *, is_alone: bool) -> str:
    """Write a condition that is true, and never an error, for whatever is not plainly exempt."""
    if not exemption.at_most:
        return f"tool != '{exemption.tool}'"
    parts = [] if is_alone else [f"tool == '{exemption.tool}'"]
    for path, most in exemption.at_most.items():
        value = f"args.{path}"
        parts += [
            *_is_there(path),
            f"type({value}) in [int, double]",
            f"{value} >= 0",
            f"{value} <= {most!r}",
        ]
    if exemption.currency:
        path, currency = exemption.currency
        parts += [*_is_there(path), f"type(args.{path}) == string", f"args.{path} == '{currency}'"]
    if exemption.only:
        parts.append(f"args.all(name, name in {sorted(exemption.only)})")
    return f"!({' && '.join(dict.fromkeys(parts))})"


def _is_there(path: str) -> list[str]:
    *parents, last = path.split(".")
    parts, value = [], "args"
    for key in parents:
        value += f".{key}"
        parts += [f"has({value})", f"type({value}) == map"]
    return [*parts, f"has({value}.{last})"]
