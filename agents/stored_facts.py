"""The facts that a call was judged on, as its row keeps them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from policies.engine import facts
from policies.engine.facts import Reading
from policies.engine.history import same_value
from visto_core import canonical

_ROUNDS = ("now", "before", "first")


@dataclass(frozen=True)
class StoredFacts:
    now: tuple[Reading, ...] = ()
    # As they were until what an approver sees last changed.
    before: tuple[Reading, ...] = ()
    # As they were when the call was asked for, if they have been looked up again since.
    first: tuple[Reading, ...] = ()
    # How often what an approver sees has changed.
    changes: int = 0

    @property
    def as_asked(self) -> tuple[Reading, ...]:
        return self.first or self.now

    @property
    def shown_json(self) -> str:
        """The values that an approver sees, as a vote or a grant keeps them. Empty if there are none."""
        shown = facts.shown(self.now)
        return canonical.dumps(shown) if shown else ""

    def followed_by(self, readings: Sequence[Reading]) -> "StoredFacts":
        after = replace(self, now=tuple(readings), first=self.as_asked)
        if same_value(facts.shown(self.now), facts.shown(readings)) and _behind(readings) <= _behind(
            self.now
        ):
            return after
        return replace(after, before=self.now, changes=self.changes + 1)

    def dumps(self) -> str:
        """Masking leaves `look_ups` alone, so all that came from an agent or a tool is in `values`."""
        look_ups, values = [], []
        for round in _ROUNDS:
            for each in getattr(self, round):
                about = {"round": round, "name": each.name, "tool": each.tool, "at": each.at.isoformat()}
                look_ups.append(
                    {**about, "fetched": each.is_fetched, "show": each.show, "behind": each.behind}
                )
                values.append([each.arguments, each.result])
        return canonical.dumps({"look_ups": {"changes": self.changes, "each": look_ups}, "values": values})


def loads(text: str) -> StoredFacts:
    if not text:
        return StoredFacts()
    record = json.loads(text)
    rounds: dict[str, Any] = dict.fromkeys(_ROUNDS, ())
    for about, (arguments, result) in zip(record["look_ups"]["each"], record["values"], strict=True):
        at, show, behind = datetime.fromisoformat(about["at"]), tuple(about["show"]), tuple(about["behind"])
        reading = Reading(about["name"], about["tool"], arguments, result, at, about["fetched"], show, behind)
        rounds[about["round"]] += (reading,)
    return StoredFacts(**rounds, changes=record["look_ups"]["changes"])


def values_in(text: str) -> str:
    """Return, as JSON, the part of a stored record in which a redacted name may stand."""
    return text and canonical.dumps(json.loads(text)["values"])


def _behind(readings: Sequence[Reading]) -> set[str]:
    return {id for each in readings for id in each.behind}
