"""What a policy is. These classes and the clauses are the one description of the file format."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import asdict, field, fields, replace
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from pydantic.dataclasses import dataclass

from policies.clauses.base import STRICT, Finding, NamesKinds, Needs, ReadsFacts
from policies.clauses.kind import IsOfKind
from policies.clauses.registry import Clauses
from policies.engine.argument_names import Spellings
from policies.engine.counting import CountsCalls, Grouping
from policies.engine.kinds import Kind, Trust
from policies.engine.patterns import REMEMBERED, InBoth, ToolSet
from policies.engine.schemas import Schema
from policies.engine.situation import Situation
from policies.format import facts as policy_facts
from policies.format import fields as f
from policies.format.facts import Fact, FactName
from policies.format.kinds import KindName, Members, compiled
from policies.format.spelling import suggest

DEFAULT_EXPIRY = timedelta(hours=24)


@dataclass(frozen=True, config=STRICT)
class ApprovalTerms:
    """Who approves, and by when. A rule takes what it leaves out from the policy's own terms."""

    expires_after: f.Duration | None = None
    """How long people have to decide, and then the agent to act. 24h if left out."""
    group: f.Group | None = None
    """Only members of this group may decide."""
    quorum: f.Quorum | None = None
    """How many different people must approve. 1 if left out."""
    four_eyes: f.Flag | None = None
    """Whether the person that a run acts for is barred from approving."""
    escalate_after: f.Duration | None = None
    escalate_to: f.Group | None = None
    """A group that is notified, and may decide too, once `escalate_after` has passed."""
    fresh_login: f.Duration | None = None
    """Approving or editing needs a login at most this old, so a token cannot. A rule can only shorten it."""
    grantable: f.DurationOrNever | None = None
    """For how long, at most, an approval may also cover later calls like it. Never if left out."""
    by: Annotated[str, f.one_of("requester")] | None = None
    """On a rule, `requester` asks the person that the run acts for, and no operator."""
    then: Annotated[str, f.one_of("run")] | None = None
    """With `run`, Visto sends an approved call of an upstream's tool without being asked again."""

    def over(self, base: "ApprovalTerms") -> "ApprovalTerms":
        if self.by:
            expires_after = self.expires_after or base.expires_after or DEFAULT_EXPIRY
            return ApprovalTerms(expires_after=expires_after, by=self.by, then=self.then)
        merged: dict[str, Any] = {"expires_after": DEFAULT_EXPIRY, "quorum": 1}
        for terms in (base, self):
            merged |= {key: value for key, value in asdict(terms).items() if value is not None}
        merged["fresh_login"] = freshest_login([base, self])
        merged["grantable"] = merged.get("grantable") or None
        return ApprovalTerms(**{**merged, "four_eyes": bool(base.four_eyes or self.four_eyes)})


def freshest_login(demands: Iterable[ApprovalTerms]) -> timedelta | None:
    return min((terms.fresh_login for terms in demands if terms.fresh_login), default=None)


def _given(value: object) -> object:
    if value == "":
        raise ValueError("This key is missing. Add it.")
    return value


@dataclass(frozen=True, config=STRICT)
class _RuleHead:
    """The keys of a rule that come before its clauses."""

    name: f.Name
    tool: f.SomeTools | None = None
    # It is required, though it follows a key that is not.
    effect: Annotated[str, f.one_of("deny", "ask"), BeforeValidator(_given), Field(validate_default=True)] = (
        ""
    )


@dataclass(frozen=True, config=STRICT)
class Rule(Clauses, _RuleHead):
    """Denies or holds the calls of `tool`, of `kind` or of both, for which every clause fires."""

    message: f.Sentence | None = None
    """What the agent and the operator are told."""
    approval: ApprovalTerms | None = None

    def __post_init__(self) -> None:
        if self.tool is None and self.kind is None:
            raise ValueError('Say which calls the rule is about, with `tool` or `kind`. For all: tool: "*"')

    def bound(self, kinds: Mapping[str, Kind], policy: str) -> "Rule":
        """Return it with the kinds that it names given their meaning in this policy."""
        if not self.naming_kinds:
            return self
        asked_by = f"{policy}/{self.name}" if self.effect == "ask" else None
        # Not `replace`, which would read the names again and lose their meaning.
        rule = object.__new__(type(self))
        vars(rule).update({each.name: getattr(self, each.name) for each in fields(self)})
        vars(rule).update({key: each.bound(kinds, asked_by) for key, each in self.naming_kinds.items()})
        return rule

    @property
    def naming_kinds(self) -> dict[str, NamesKinds]:
        return {key: clause for key, clause in self.clauses.items() if isinstance(clause, NamesKinds)}

    @property
    def trust(self) -> Trust | None:
        """What an operator can vouch for, so that it stops asking."""
        return next(filter(None, (clause.trust() for clause in self.naming_kinds.values())), None)

    @cached_property
    def tools(self) -> ToolSet:
        """The tools whose calls it may be about."""
        if not isinstance(self.kind, IsOfKind):
            return ToolSet(self.tool or (), ignore_case=True)
        if self.tool is None:
            return ToolSet(self.kind.patterns, ignore_case=True)
        return InBoth(self.tool, self.kind.patterns)

    def check(self, call: Situation) -> list[Finding] | None:
        """Return what each clause found, or None if the rule does not fire."""
        return self.findings(call, self.tools)

    @cached_property
    def needs(self) -> Needs:
        needs = Needs.NOTHING
        for clause in self.clauses.values():
            needs |= clause.needs()
        return needs

    @cached_property
    def facts_read(self) -> frozenset[str]:
        readers = [clause for clause in self.clauses.values() if isinstance(clause, ReadsFacts)]
        return frozenset(name for clause in readers for name in clause.facts_read())

    def always_fires(self, tool: str, read_only: Container[str] = ()) -> bool:
        """Say whether it fires on every call of one of its tools."""
        if isinstance(self.kind, IsOfKind) and len(self.clauses) == 1:
            return self.kind.has_every_call(tool, read_only)
        return not self.clauses

    @cached_property
    def spans_runs(self) -> bool:
        return Needs.OTHER_RUNS in self.needs

    @cached_property
    def looks_back(self) -> bool:
        """Whether it needs more than the call and its run's own row."""
        return bool(
            self.needs & (Needs.RUN_CALLS | Needs.RESULTS | Needs.MESSAGES | Needs.OTHER_RUNS | Needs.FACTS)
        )

    @cached_property
    def reads_its_run(self) -> bool:
        """Whether its answer depends on which calls share a run with this one."""
        of_the_run = Needs.RUN_CALLS | Needs.RESULTS | Needs.MESSAGES | Needs.RUN_ITERATIONS | Needs.RUN_COST
        return bool(self.needs & of_the_run)

    @property
    def can_be_granted(self) -> bool:
        return all(clause.can_be_granted() for clause in self.clauses.values())

    @property
    def fixed_arguments(self) -> set[str]:
        """The arguments that a grant may not vary."""
        return {name for clause in self.clauses.values() for name in clause.fixed_arguments()}


@dataclass(frozen=True, config=STRICT)
class AgentPolicy:
    """What an agent may do."""

    allowed_tools: f.Tools = frozenset()
    """Names or * patterns of the tools that may run."""
    max_iterations: f.Count | None = 12
    """The most calls that one run may ask for, refused ones included."""
    max_cost_usd: f.Money | None = Decimal("1.00")
    """The most that one run may spend on models and tools."""
    human_approval_required: f.Tools = frozenset()
    """Tools that may run only once a person approves."""
    name: f.Name = "default"
    mode: Annotated[str, f.one_of("enforce", "observe")] = "enforce"
    """`observe` records what would have been refused or held, and lets it run."""
    max_tokens: f.Count | None = None
    """The most tokens that one run may use."""
    max_cost_usd_per_day: f.Money | None = None
    """The most that an agent may spend in a calendar day, across its runs."""
    max_calls_per_minute: f.Count | None = None
    """The most calls that an agent may make in any 60 seconds, across its runs."""
    approval: ApprovalTerms = field(default_factory=ApprovalTerms)
    redact: f.ArgumentNames = frozenset()
    """Arguments to mask, at any depth."""
    schemas: Mapping[f.ToolPattern, f.JsonSchema] = field(default_factory=dict)
    """A JSON Schema for the arguments of each tool."""
    summaries: Mapping[f.ToolPattern, f.Sentence] = field(default_factory=dict)
    """A sentence for each tool, with {argument} placeholders, that operators read."""
    rules: tuple[Rule, ...] = ()
    max_pending: f.Count | None = None
    """The most calls of an agent that may wait for approval at once, across its runs."""
    audit_allowed: Annotated[f.Flag, f.unwritten_if(False)] = False
    """Whether calls that are allowed with no approval are entries in the audit log too."""
    unlisted_tools: Annotated[str, f.one_of("deny", "ask"), f.unwritten_if("deny")] = "deny"
    """What becomes of a call to a tool that neither list has."""
    facts: Mapping[FactName, Fact] = field(default_factory=dict)
    """Look-ups whose answers conditions read as facts.NAME."""
    kinds: Mapping[KindName, Members] = field(default_factory=dict)
    """Named lists of tools, or of tools with clauses, for a rule's `kind` and `seen`."""
    baseline: Annotated[f.Flag, f.unwritten_if(False)] = False
    """Whether every agent's calls must meet it as well as their own. Only the keys that it states apply."""

    def __post_init__(self) -> None:
        if not self.baseline and None in (self.max_iterations, self.max_cost_usd):
            raise ValueError("Only a baseline can do without max_iterations or max_cost_usd.")
        if len({rule.name for rule in self.rules}) < len(self.rules):
            raise RepeatedRule([rule.name for rule in self.rules])
        readers = {("rules", index, "when"): rule.facts_read for index, rule in enumerate(self.rules)}
        policy_facts.check(self.facts, readers)
        known = compiled(self.kinds)
        for index, rule in enumerate(self.rules):
            for key, names in rule.naming_kinds.items():
                if unknown := [name for name in names if name not in known]:
                    hint = suggest(unknown[0], known) or "List its tools under `kinds`."
                    raise Mistake(("rules", index, key), f"This policy has no kind {unknown[0]}. {hint}")
        # No policy can have this name, so nothing that is vouched for under one counts for the baseline.
        owner = "(baseline)" if self.baseline else self.name
        object.__setattr__(self, "rules", tuple(rule.bound(known, owner) for rule in self.rules))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key in self.__dataclass_fields__}

    @property
    def observes(self) -> bool:
        return self.mode == "observe"

    @property
    def expires_after(self) -> timedelta:
        return self.approval.expires_after or DEFAULT_EXPIRY

    @cached_property
    def spans_runs(self) -> bool:
        """Whether a call can depend on the agent's other runs."""
        limits = self.counts_every_call or self.max_pending is not None
        return limits or self.sends_unasked or any(rule.spans_runs for rule in self.rules)

    @cached_property
    def sends_unasked(self) -> bool:
        """Whether any of its approvals says `then: run`."""
        return any(terms.then for terms in self.terms.values())

    @cached_property
    def groupings(self) -> list[Grouping]:
        """The ways in which its rules count an agent's calls."""
        return [
            clause.grouping(rule.tools)
            for rule in self.rules
            for clause in rule.clauses.values()
            if isinstance(clause, CountsCalls)
        ]

    @cached_property
    def kinds_looked_for(self) -> list[Kind]:
        """The kinds that its rules look for among a run's calls."""
        found: dict[str, Kind] = {}
        for rule in self.rules:
            for clause in rule.naming_kinds.values():
                found |= {kind.digest: kind for kind in clause.kinds if kind.name in clause.looks_for()}
        return list(found.values())

    @property
    def counts_every_call(self) -> bool:
        """Whether it has a limit that all of the agent's calls count against, in any run."""
        return self.max_cost_usd_per_day is not None or self.max_calls_per_minute is not None

    @cached_property
    def listed(self) -> ToolSet:
        return ToolSet([*self.allowed_tools, *self.human_approval_required])

    @cached_property
    def permitted(self) -> ToolSet:
        return ToolSet(["*"]) if self.unlisted_tools == "ask" else self.listed

    @cached_property
    def held(self) -> ToolSet:
        return ToolSet(self.human_approval_required, ignore_case=True)

    def always_holds(self, tool: str) -> bool:
        """Say whether a permitted tool is held with no rule asking."""
        return tool in self.held or tool not in self.listed

    @cached_property
    def terms(self) -> dict[str, ApprovalTerms]:
        """The full terms of each rule that asks and, under the empty name, of `always_holds`."""
        found = {"": self.approval.over(self.approval)}
        for rule in self.rules:
            if rule.effect == "ask":
                found[rule.name] = (rule.approval or self.approval).over(self.approval)
        never = {rule.name for rule in self.rules if not rule.can_be_granted}
        for name, terms in found.items():
            if name in never or terms.fresh_login:
                found[name] = replace(terms, grantable=None)
        return found

    def could_permit(self, tool: str, read_only: Container[str] = ()) -> bool:
        """Return False only if no call of it could ever run."""
        rules = self.checks_for(tool)[1]
        is_ruled_out = any(rule.effect == "deny" and rule.always_fires(tool, read_only) for rule in rules)
        return self.observes or (tool in self.permitted and not is_ruled_out)

    def checks_for(self, tool: str) -> tuple[list[Schema], list[Rule]]:
        """Return the tool's schemas and rules. Both are sorted, so their order in the file never matters."""
        known = self._checks.get(tool)
        if known is None:
            known = (
                [schema for tools, schema in self._schemas if tool in tools],
                sorted((rule for rule in self.rules if tool in rule.tools), key=lambda rule: rule.name),
            )
            if len(self._checks) < REMEMBERED:
                self._checks[tool] = known
        return known

    def facts_for(self, tool: str) -> list[dict[str, Fact]]:
        """Return the facts that a call of the tool gets, in stages that need only those before them."""
        if not self.facts:
            return []
        known = self._facts.get(tool)
        if known is None:
            names = {name for rule in self.checks_for(tool)[1] for name in rule.facts_read}
            names.update(name for name, fact in self.facts.items() if tool in fact.tools)
            known = policy_facts.in_stages(self.facts, names)
            if len(self._facts) < REMEMBERED:
                self._facts[tool] = known
        return known

    def facts_behind(self, rule: Rule) -> list[Fact]:
        """Return the facts that a rule reads, and those that lead to them."""
        return [
            fact for stage in policy_facts.in_stages(self.facts, rule.facts_read) for fact in stage.values()
        ]

    @cached_property
    def _facts(self) -> dict[str, list[dict[str, Fact]]]:
        return {}

    def spellings_for(self, tool: str) -> Spellings:
        """Return the names of the arguments that the tool's schemas and rules read."""
        known = self._spellings.get(tool)
        if known is None:
            schemas, rules = self.checks_for(tool)
            names = {name for schema in schemas for name in schema.arguments_read()}
            for rule in rules:
                for clause in rule.clauses.values():
                    names.update(clause.arguments_read())
            for stage in self.facts_for(tool):
                for fact in stage.values():
                    names.update(fact.arguments_read)
            known = Spellings(names)
            if len(self._spellings) < REMEMBERED:
                self._spellings[tool] = known
        return known

    @cached_property
    def _spellings(self) -> dict[str, Spellings]:
        return {}

    @cached_property
    def _checks(self) -> dict[str, tuple[list[Schema], list[Rule]]]:
        return {}

    @cached_property
    def _schemas(self) -> list[tuple[ToolSet, Schema]]:
        return [
            (ToolSet([tool], ignore_case=True), Schema(self.schemas[tool])) for tool in sorted(self.schemas)
        ]


class Mistake(ValueError):
    """One that only the whole policy shows, with its place in the file."""

    def __init__(self, path: tuple[str | int, ...], message: str) -> None:
        super().__init__(message)
        self.path = path


class RepeatedRule(Mistake):
    def __init__(self, names: list[str]) -> None:
        index = next(index for index, name in enumerate(names) if name in names[:index])
        message = f"Two rules are named {names[index]!r}. Give each a name of its own."
        super().__init__(("rules", index, "name"), message)
