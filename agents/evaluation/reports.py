"""An evaluation as JSON, JUnit XML or a table."""

from typing import Any
from xml.etree import ElementTree

from rich.console import Group
from rich.table import Table
from rich.text import Text

from agents.evaluation.scores import Gate, Tally, plain
from policies.engine.summaries import counted

_VERDICTS = {True: Text("pass", "green"), False: Text("FAIL", "bold red"), None: Text("no data", "dim")}


def as_json(agent: str, tally: Tally, gates: list[Gate]) -> dict[str, Any]:
    return {
        "agent": agent,
        "runs": tally.runs,
        "calls": tally.calls,
        "metrics": tally.metrics,
        "pass_k": {str(k): chance for k, chance in tally.pass_k.items()},
        "matches": tally.matches if tally.counts("tool_accuracy") else None,
        "failed_calls": tally.failed_calls,
        "failed_runs": tally.failed,
        "mean_reward": tally.rewards.mean,
        "notes": list(filter(None, [tally.rewards.note])),
        "metric_notes": tally.notes,
        "gates": [
            {
                "name": gate.name,
                "value": plain(gate.value),
                "threshold": plain(gate.threshold),
                "passed": gate.passed,
            }
            for gate in gates
        ],
        "passed": all(gate.passed is not False for gate in gates),
    }


def as_junit(agent: str, gates: list[Gate]) -> str:
    verdicts = [gate.passed for gate in gates]
    counts = {
        "tests": len(gates),
        "failures": verdicts.count(False),
        "skipped": verdicts.count(None),
        "errors": 0,
    }
    suite = ElementTree.Element(
        "testsuite", {"name": agent, **{key: str(count) for key, count in counts.items()}}
    )
    for gate in gates:
        case = ElementTree.SubElement(suite, "testcase", classname=f"visto.{agent}", name=gate.name)
        if gate.passed is None:
            ElementTree.SubElement(case, "skipped", message="no data")
        elif gate.value is None:
            ElementTree.SubElement(case, "failure", message="no data")
        elif not gate.passed:
            ElementTree.SubElement(case, "failure", message=f"{_shown(gate.value)} is not {gate.demand}")
    ElementTree.indent(suite)
    return ElementTree.tostring(suite, encoding="unicode", xml_declaration=True)


def as_table(agent: str, tally: Tally, gates: list[Gate]) -> Group:
    metrics = Table("metric", "value", box=None, pad_edge=False)
    for name, value in [
        *tally.metrics.items(),
        *((f"pass^{k}", chance) for k, chance in tally.pass_k.items()),
    ]:
        metrics.add_row(name, _shown(value))
    verdicts = Table("gate", "value", "needs", "", box=None, pad_edge=False)
    for gate in gates:
        verdicts.add_row(gate.name, _shown(gate.value), gate.demand, _VERDICTS[gate.passed])
    first: list[Any] = (
        ["", "First runs off their expected path:", *map(Text, tally.mismatches)] if tally.mismatches else []
    )
    title = Text(f"{agent}: {counted(tally.runs, 'run')}, {counted(tally.calls, 'call')}", "bold")
    notes = [Text(f"{name}: {note}") for name, note in tally.notes.items()]
    return Group(title, "", metrics, "", *notes, *first, "", verdicts)


def _shown(value: Any) -> str:
    return "no data" if value is None else f"{value:.4f}" if isinstance(value, float) else str(plain(value))
