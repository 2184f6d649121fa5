import argparse
import io
import os
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, redirect_stdout
from itertools import count
from pathlib import Path
from random import Random

import httpx

from tests.chaos import restore
from tests.chaos.actors import Actors
from tests.chaos.checks import EXPECTED, as_expected, broken_promises
from tests.chaos.stage import Stage

RUNS_AT_ONCE = 6


def play(stage, options, counts):
    actors, numbers, random = Actors(stage, options.seed), count(), Random(options.seed)
    give_up, faults_done = time.monotonic() + 120 + options.calls + 15 * options.faults, threading.Event()

    def drive():
        while (actors.asked < options.calls or not faults_done.is_set()) and time.monotonic() < give_up:
            actors.one_run(next(numbers))

    def refund():
        orders = count()
        while not faults_done.is_set() and time.monotonic() < give_up:
            actors.refund_an_order(next(orders))

    start = actors.start
    drivers = [start(drive) for _ in range(RUNS_AT_ONCE)]
    if not options.without:
        drivers.append(start(refund))
    others = [start(actors.operate, "ana"), start(actors.operate, "bea"), start(actors.settle)]
    try:
        deck = []
        for number in range(options.faults):
            # Spread over the work, so that no fault hits an idle system.
            while actors.asked < options.calls * number / options.faults and time.monotonic() < give_up:
                time.sleep(0.05)
            time.sleep(random.uniform(0.2, 1))
            deck = deck or random.sample(stage.faults, len(stage.faults))
            fault = deck.pop()
            if stage.postgres and not counts["fast answers"]:
                counts["fast answers"] = fast_answers(stage)
            fault(random, actors)
            counts[fault.__name__] += 1
        faults_done.set()
        for driver in drivers:
            driver.join(max(give_up - time.monotonic(), 0))
        still_open, settle_by = (
            [*actors.hosted, *actors.doomed],
            time.monotonic() + (10 if options.without else 90),
        )
        while still_open and time.monotonic() < settle_by:
            still_open = [
                run for run in still_open if not actors.send("ana", f"runs/{run}").json()["finished_at"]
            ]
            time.sleep(0.5)
        problems = list(broken_promises(stage, actors, counts))
        was_idle = not options.without and (counts["calls"] < options.calls or not actors.served)
        if stage.postgres and not options.without and not counts.pop("fast answers", 0) + fast_answers(stage):
            problems.append("the fast path was never taken")
        return problems + ["too little was done"] * was_idle
    finally:
        actors.stop(others)


def fast_answers(stage):
    """By the servers that are running now."""
    headers = {"Authorization": f"Bearer {stage.keys['ana']}"}
    texts = [httpx.get(f"{url}/metrics", headers=headers, timeout=60).text for url in stage.urls]
    return sum(float(text.partition("\nvisto_fast_answers_total ")[2].split()[0]) for text in texts)


def main():
    parser = argparse.ArgumentParser(
        description="The seed fixes the work and the faults, but not their timing."
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--calls", type=int, default=70, help="at least this many gated calls")
    parser.add_argument("--faults", type=int, default=6)
    parser.add_argument("--embedded", action="store_true", help="one process on SQLite")
    parser.add_argument(
        "--without", choices=list(EXPECTED), help="take this away, and expect what it guards to break"
    )
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.pop("DATABASE_URL", None)
    counts, logs = Counter(), io.StringIO()
    with redirect_stdout(logs), tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stage = Stage(Path(folder), stack, embedded=options.embedded, without=options.without)
        problems = play(stage, options, counts)
        if not options.without:
            problems += restore.broken_promises(stage, options.seed, counts)
    print(dict(counts), f"{len(problems)} broken promises", *problems[:8], sep="\n")
    if as_expected(problems, options.without):
        return 0
    print(logs.getvalue()[-30_000:], file=sys.stderr)
    if options.without:
        print(f"No promise that the {options.without} guards was broken.", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
