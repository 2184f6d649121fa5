"""Each figure beside what it is compared with, and its target."""

from collections.abc import Iterator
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


def beside_peers(found: Found) -> Iterator[str]:
    for name, most in [("decision", 2), ("guarded_call", 4)]:
        for each in (name, f"{name}_in_a_row"):
            what = f"{each.replace('_', ' ')} / LangGraph step, ms"
            yield _ratio(what, found[each], found["langgraph_step"], most=most)
    yield _ratio(
        "async guarded call / LangGraph step, ms", found["async_call"], found["langgraph_step"], most=4
    )
    yield _ratio("wake / DBOS, ms", found["wake"], found["dbos_wake"], most=1.5)
    yield _ratio("guarded call / ctrlrun, ms", found["guarded_call"], found["ctrlrun_call"])


def parts(found: Found) -> Iterator[str]:
    whole, statements, request = found["decision"], found["statements"], found["request"]
    rest = whole - statements - request
    yield f"a decision, ms: {whole:g} = statements {statements:g} + a request {request:g} + {rest:.2f}"


def long_run(found: Found) -> Iterator[str]:
    yield _ratio("1,000th call / 10th, ms", found["call_1000"], found["call_10"], most=1.5)


def throughput(found: Found) -> Iterator[str]:
    yield _ratio(
        "a second, Visto / psycopg", found["visto_per_second"], found["psycopg_per_second"], least=0.4
    )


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
