"""Makes one small change at a time, and fails on a survivor that survivors/ does not explain.

mutmut's own runner starts pytest for each mutant, and runs every test that enters its function. That takes hours
here. So the tests are collected once, and each mutant is put, in a fork, to those that run its line.
"""

import argparse
import functools
import hashlib
import math
import os
import shelve
import sys
import tomllib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from itertools import groupby
from pathlib import Path

import pytest

from tests.mutants import trials
from tests.mutants.changes import ROOT, functions_of
from tests.mutants.hunting import Hunter

HERE = Path(__file__).parent
SCOPE = tomllib.loads((HERE / "scope.toml").read_text())
KEPT = ROOT / "build" / "mutants"
FILES = [
    path.relative_to(ROOT)
    for pattern in SCOPE["files"]
    for path in sorted(ROOT.glob(pattern))
    if str(path.relative_to(ROOT)) not in SCOPE["but_not"]
]
REASONS = {
    change: why
    for file in HERE.glob("survivors/*.toml")
    for why, changes in tomllib.loads(file.read_text()).items()
    for change in changes
}
# Failures and crashes are the point here, so nothing is spent on reporting them.
PYTEST_OPTIONS = [
    *("--dist=no", "--assert=plain", "--tb=native", "--capture=sys", "-qq", "-Wignore"),
    *("-pno:cacheprovider", "-pno:faulthandler"),
]
# What the workers inherit, since tests and functions cannot be sent to them.
_jobs = []


def digest(*texts):
    return hashlib.sha256(repr(texts).encode()).hexdigest()


def in_parallel(jobs):
    """Each job's result, in order."""
    _jobs[:] = jobs
    pool = ProcessPoolExecutor(mp_context=trials.FORKS)
    try:
        yield from pool.map(_do, range(len(jobs)))
    finally:
        pool.shutdown(cancel_futures=True)


def _do(number):
    return _jobs[number]()


def reaches_of(tests, kept):
    """What each test reaches. A file of tests is traced again when it or the source has changed."""
    source = digest(*[(ROOT / path).read_text() for path in FILES])
    by_file = groupby(sorted(tests.values(), key=lambda test: test.path), lambda test: test.path)
    groups = {digest(source, path.read_text()): list(group) for path, group in by_file}
    new = [key for key in groups if key not in kept]
    print(f"Tracing {len(new)} files of tests", flush=True)
    jobs = [functools.partial(trials.trace, groups[key], FILES) for key in new]
    for key, reaches in zip(new, in_parallel(jobs), strict=True):
        kept[key] = reaches
    return {id: reach for key in groups for id, reach in kept[key].items() if id in tests}


def verdicts_on(function, hunter, earlier, *, again):
    """Each mutant's change and its killer, or None. `earlier` has the last run's, with the text that it tried."""
    text, killers = earlier
    verdicts, likely = {}, []
    for mutant in function.mutants():
        change = f"{function.name}: {mutant.change}"
        # Two mutants can read alike.
        key = (change, sum(other == change for other, _ in verdicts))
        killer = killers.get(key)
        if change in REASONS:
            killer = None
        elif again or text != function.source() or killer not in hunter.tests:
            killer = hunter.killer(function, mutant, [killer, *likely])
        if killer:
            likely = [killer, *(each for each in likely if each != killer)]
        verdicts[key] = killer
    return verdicts


class Mutants:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, options):
        self.options = options

    def pytest_runtestloop(self, session):
        if session.testsfailed:
            raise session.Failed("The tests could not be collected.")
        # A server in another process does not see the mutant.
        tests = {test.nodeid: test for test in session.items if "installation" not in test.fixturenames}
        functions = [each for each in functions_of(FILES) if self.is_chosen(each.name)]
        trials.warm_up([test for test in tests.values() if test.path.name == "test_decisions.py"])
        KEPT.mkdir(parents=True, exist_ok=True)
        with shelve.open(KEPT / "kept") as kept:
            hunter = Hunter(tests, reaches_of(tests, kept), self.options.seconds)
            hunt = functools.partial(verdicts_on, hunter=hunter, again=self.options.again)
            jobs = [
                functools.partial(hunt, each, earlier=kept.get(each.name, ("", {}))) for each in functions
            ]
            found = []
            for function, verdicts in zip(functions, in_parallel(jobs), strict=True):
                kept[function.name] = (function.source(), verdicts)
                for (change, _), killer in verdicts.items():
                    why = "killed" if killer else REASONS.get(change, "UNEXPLAINED")
                    found.append((change, why))
                    if why == "UNEXPLAINED":
                        print(change, flush=True)
        session.testsfailed = self.report(found)
        return True

    def is_chosen(self, name):
        return any(fnmatch(name, pattern) for pattern in self.options.functions)

    def report(self, found):
        """Print the totals, and return the number of things to mend."""
        changes = {change for change, _ in found}
        stale = [each for each in REASONS if self.is_chosen(each.partition(":")[0]) and each not in changes]
        for change in stale:
            print("No such mutant:", change)
        counts = Counter(why for _, why in found)
        print(f"\n{counts.total()} mutants")
        for why, count in counts.most_common():
            print(f"{count:>6}  {why}")
        return counts["UNEXPLAINED"] + len(stale) + (not found)


def main():
    parser = argparse.ArgumentParser(prog="make mutants ARGS=...")
    parser.add_argument("functions", nargs="*", default=["*"], help="like 'approvals.gate.*'")
    parser.add_argument("--again", action="store_true", help="also try the mutants that the last run killed")
    parser.add_argument(
        "--seconds", type=float, default=math.inf, help="give a mutant up after so much testing"
    )
    for name in ("DATABASE_URL", "REDIS_URL"):
        os.environ.pop(name, None)
    return pytest.main([*SCOPE["tests"], *PYTEST_OPTIONS], plugins=[Mutants(parser.parse_args())])


if __name__ == "__main__":
    sys.exit(main())
