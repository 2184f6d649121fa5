"""Finds the test that kills each mutant of a function."""

import functools
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.mutants import trials


@dataclass
class Hunter:
    tests: dict
    reaches: dict[str, trials.Reach]
    # The processor time to spend on one mutant.
    seconds: float
    # For each file, how many of its mutants each test has killed.
    kills: defaultdict = field(default_factory=lambda: defaultdict(Counter))
    # Tests that were seen to pass alone, with nothing changed.
    sound: set = field(default_factory=set)

    def killer(self, function, mutant, likely):
        """The id of a test that notices the mutant, or None. Those in `likely` are tried first."""
        tests = [self.tests[id] for id in self._within_time(self._in_order(function, mutant, likely))]
        if not tests:
            return None
        killer = trials.first_to_fail(tests, self.reaches, functools.partial(function.become, mutant))
        if killer:
            self._require_soundness(killer)
            self.kills[function.path][killer] += 1
        return killer

    def _in_order(self, function, mutant, likely):
        path, kills = str(function.path), self.kills[function.path]
        ids = [
            id
            for id, reach in self.reaches.items()
            if not reach.lines.get(path, set()).isdisjoint(mutant.lines)
        ]
        if function.name.startswith("policies."):
            # The engine must be held by its own tests. Nearly all the others reach it too, and take minutes.
            ids = [id for id in ids if id.startswith("tests/policies/")] or ids
        ids.sort(key=lambda id: (-kills[id], self.reaches[id].seconds))
        # Tests that run the same lines tend to notice the same things, so each one more is a worse bet.
        alike, price = Counter(), {}
        for id in ids:
            way = frozenset(self.reaches[id].lines[path])
            alike[way] += 1
            price[id] = self.reaches[id].seconds * alike[way] ** 0.5 / (1 + kills[id])
        return sorted(ids, key=lambda id: (likely.index(id) if id in likely else len(likely), price[id]))

    def _within_time(self, ids):
        left = self.seconds
        for id in ids:
            if self.reaches[id].seconds <= left:
                left -= self.reaches[id].seconds
                yield id

    def _require_soundness(self, id):
        if id not in self.sound and trials.first_to_fail([self.tests[id]], self.reaches):
            raise RuntimeError(f"{id} fails alone with nothing changed, so it would kill every mutant.")
        self.sound.add(id)
