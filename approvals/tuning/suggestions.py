"""The `unsourced` and order rules that an agent's runs bear out. Each is replayed before it is offered."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from agents.evaluation.records import RunRecord
from approvals.tuning import findings, tool_names
from approvals.tuning.replay import replay
from policies import files
from policies.engine import sources
from policies.engine.money import MAX_USD
from policies.format.definition import AgentPolicy

# A rule is offered when it was kept in this share of the calls, of at least this many runs.
KEPT = 0.9
FEWEST_RUNS = findings.FEWEST_RUNS
_MOST_CANDIDATES = 30
# The last word of an argument that says whom or what a call is about.
_IDENTIFIERS = tool_names.word_set(
    """id ids number iban email to recipient recipients payee account
    numero correo destinatario destinatarios beneficiario cuenta"""
)
_PLAIN = re.compile(r"[^\W\d][\w-]{0,63}")


@dataclass
class Candidate:
    rule: dict[str, Any]
    calls: int = 0
    exceptions: int = 0
    runs: set[str] = field(default_factory=set)

    @property
    def arguments(self) -> list[str]:
        return self.rule["after"]["same"] if "after" in self.rule else self.rule["unsourced"]["args"]

    @property
    def is_borne_out(self) -> bool:
        return len(self.runs) >= FEWEST_RUNS and self.calls - self.exceptions >= KEPT * self.calls


def candidates(runs: Sequence[RunRecord], held: Collection[str], free: Collection[str]) -> list[Candidate]:
    """Suggest rules for held tools only. A step that must come first is one that runs freely."""
    rules = [*_unsourced(runs, held), *_orders(runs, held, free)]
    return [Candidate({**rule, "name": f"c{number}", "effect": "ask"}) for number, rule in enumerate(rules)]


def trial(found: Iterable[Candidate]) -> AgentPolicy:
    """Make a policy of the candidates. They only ask, so that one replay names every rule that fires."""
    rules = [each.rule for each in found]
    return files.from_document(
        {"allowed_tools": ["*"], "max_iterations": 10**9, "max_cost_usd": MAX_USD, "rules": rules}
    )


def borne_out(found: Sequence[Candidate], runs: Iterable[RunRecord]) -> list[Candidate]:
    policy, by_name = trial(found), {each.rule["name"]: each for each in found}
    for replayed in replay([policy], runs if found else ()):
        run = replayed.run
        for call, stopped in zip(run.calls, replayed.answers[0], strict=True):
            for rule in policy.checks_for(call.tool)[1]:
                names = rule.unsourced.args if rule.unsourced and replayed.is_judged else ()
                if rule.unsourced and not any(sources.values(call.arguments, names)):
                    continue
                candidate = by_name[rule.name]
                candidate.calls += 1
                candidate.runs.add(run.id)
                # A call that could not be judged speaks against every rule.
                candidate.exceptions += bool(
                    stopped and (not stopped.is_hold or rule.name in stopped.demands)
                )
    return [each for each in found if each.is_borne_out]


def _unsourced(runs: Sequence[RunRecord], held: Collection[str]) -> Iterator[dict[str, Any]]:
    tools: dict[str, set[str]] = defaultdict(set)
    uses = Counter[str]()
    for call in (call for run in runs for call in run.calls if call.tool in held):
        paths = (path for path, _value in sources.values(call.arguments))
        for name in {next(key for key in reversed(path) if isinstance(key, str)) for path in paths}:
            if _is_an_identifier(name):
                tools[name].add(call.tool)
                uses[name] += 1
    for name in sorted(uses, key=lambda name: (-uses[name], name))[:_MOST_CANDIDATES]:
        yield {"tool": sorted(tools[name]), "unsourced": {"args": [name]}}


def _is_an_identifier(name: str) -> bool:
    words = tool_names.words(name) if _PLAIN.fullmatch(name) else []
    # Spanish puts it first: id_pedido.
    return bool(words) and (words[-1] in _IDENTIFIERS or words[0] in ("id", "ids", "numero"))


def _orders(runs: Sequence[RunRecord], held: Collection[str], free: Collection[str]) -> list[dict[str, Any]]:
    best: dict[str, dict[str, Any]] = {}
    for each in sorted(findings.find(runs), key=lambda each: (each.rate, each.before)):
        # Without an argument that ties them, two tools may only happen to come in that order.
        same = [name for name in each.same if _is_an_identifier(name)]
        if each.then in held and each.before in free and same:
            best.setdefault(each.then, {"tool": each.then, "after": {"tool": each.before, "same": same}})
    return list(best.values())[:_MOST_CANDIDATES]
