"""Each figure beside what it is compared with, and its target."""

from collections.abc import Iterator
from statistics import median
from typing import Any

Found = dict[str, Any]


def _ratio(what: str, ours: float, theirs: float, *, most: float | None = None, least: float = 0) -> str:
    ratio = ours / theirs
    line = f"{what}: {ours:g} / {theirs:g} = {ratio:.2f}"
    return f"{line} {_verdict(ratio, most, least)}" if most or least else line


def _figure(what: str, value: float, *, most: float | None = None, least: float = 0) -> str:
    return f"{what}: {value:g} {_verdict(value, most, least)}"


def _verdict(value: float, most: float | None, least: float) -> str:
    met = value >= least if most is None else value <= most
    return f"(target {least if most is None else most:g}: {'met' if met else 'MISSED'})"


def _spread(values: list[float], digits: int) -> str:
    return f"{median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def ordinary_calls(runs: list[Found]) -> Iterator[str]:
    """Give each row's median and range. A ratio is taken within each run."""

    def row(what: str, ours: str, theirs: str, most: float | None = None, least: float = 0) -> str:
        ratios = [run[ours] / run[theirs] for run in runs]
        verdict = f" {_verdict(median(ratios), most, least)}" if most or least else ""
        sides = " / ".join(_spread([run[name] for run in runs], 1) for name in (ours, theirs))
        return f"{what}: {_spread(ratios, 2)}{verdict}\n  {sides}"

    yield row("a booking / a plain allow, ms", "booking", "plain_allow", 2.5)
    yield f"an MCP call made directly, ms: {_spread([run['direct'] for run in runs], 1)}"
    yield row("the gateway adds / CTRLRun tuned, ms", "gateway_adds", "ctrlrun_tuned_adds", 2)
    yield row("the same with a run for each call", "gateway_unnamed_adds", "ctrlrun_tuned_adds")
    yield row("the gateway adds / CTRLRun as shipped, ms", "gateway_adds", "ctrlrun_shipped_adds")
    yield row("gateway calls a second / CTRLRun tuned", "gateway_rate", "ctrlrun_tuned_rate", least=0.7)
    yield row("the same with a run for each call", "gateway_unnamed_rate", "ctrlrun_tuned_rate")
    yield row("gateway calls a second / CTRLRun as shipped", "gateway_rate", "ctrlrun_shipped_rate")
    yield row("a plain decision / a LangGraph step, ms", "decision", "langgraph_step", 1.5)
    yield row("the same in a row, as the step is timed", "decision_in_a_row", "langgraph_step", 1.5)
    yield row("a guarded call / a LangGraph step, ms", "guarded_call", "langgraph_step", 3)
    yield row("the same in a row, as the step is timed", "guarded_call_in_a_row", "langgraph_step", 3)


def profiles(found: Found) -> Iterator[str]:
    for call, parts in found.items():
        whole = sum(parts.values())
        yield f"{call}: {whole:.2f} ms"
        yield from (f"  {part}: {time:.2f} ms, {time / whole:.0%}" for part, time in parts.items())


def beside_peers(found: Found) -> Iterator[str]:
    yield _ratio("async call / LangGraph step, ms", found["async_call"], found["langgraph_step"], most=3)
    yield _ratio("wake / DBOS, ms", found["wake"], found["dbos_wake"], most=1.5)
    yield _ratio("guarded call / ctrlrun, ms", found["guarded_call"], found["ctrlrun_call"])


def held_at_the_gateway(threads: float) -> Iterator[str]:
    yield _figure("threads with 1,000 held MCP calls", threads, most=30)


def throughput(found: Found) -> Iterator[str]:
    yield _ratio(
        "a second, Visto / psycopg", found["visto_per_second"], found["psycopg_per_second"], least=0.9
    )


def beside_the_release(found: Found) -> Iterator[str]:
    for name in ("held", "embedded"):
        yield _ratio(f"{name}, now / release, ms", found[f"{name}_now"], found[f"{name}_release"], most=1.1)


def after_and_once(found: Found) -> Iterator[str]:
    for case in [name.removesuffix(" 10") for name in found if name.endswith(" 10")]:
        yield _ratio(
            f"{case}, 10,000 earlier calls / 10, ms", found[f"{case} 10000"], found[f"{case} 10"], most=1.5
        )


def conditions(found: Found) -> Iterator[str]:
    yield _ratio("condition, results of 10 KB / 10 bytes, ms", found["large"], found["small"], most=1.5)


def inbox(found: Found) -> Iterator[str]:
    yield _ratio("inbox with redact / without, ms", found["redacted"], found["plain"], most=2)


def quiet_agent(found: Found) -> Iterator[str]:
    for noise, its in found.items():
        yield _ratio(f"p95 while another {noise} / alone, ms", its["beside"], its["alone"], most=3)
        yield f"  longest {its['longest']} ms, peak {its['MB']} MB, {its['answers']} answers to the other"


def idle_sessions(found: float) -> Iterator[str]:
    yield _figure("MB for each idle session with 200 tools", found, most=0.5)


def hosted_memory(found: dict[int, float]) -> Iterator[str]:
    yield _ratio("MB after 2,000 hosted runs / 200", found[2000], found[200], most=1.1)


def waiting_clients(found: Found) -> Iterator[str]:
    before, during = found["before"], found["during"]
    yield _ratio("decision with waiters / without, ms", found["busy"], found["calm"], most=1.2)
    yield _figure("threads with waiters", during["threads"], most=30)
    yield _figure("connections with waiters", during["connections"], most=12)
    yield _figure("MB more with waiters", during["MB"] - before["MB"], most=100)


def paused_runs(found: Found) -> Iterator[str]:
    for name in ("MB", "cpu_percent"):
        yield f"idle worker's {name}: {found['before'][name]:g}, with paused runs {found['after'][name]:g}"


def long_log(found: Found) -> Iterator[str]:
    small, large = found[100_000], found[1_000_000]
    for page, time in large["pages"].items():
        yield _figure(f"{page} at 1,000,000, ms", time, most=200)
        yield _ratio(f"{page} at 1,000,000 / 100,000", time, small["pages"][page], most=2)
    for command, used in large["commands"].items():
        yield _figure(f"{command}, entries a second", used["per_second"], least=20_000)
        yield _ratio(f"{command} at 1,000,000 / 100,000, MB", used["MB"], small["commands"][command]["MB"])
