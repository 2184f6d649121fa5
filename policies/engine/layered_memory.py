"""One run under several policies, for whatever judges a call without the database."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from policies.agent_policy import AgentPolicy
from policies.engine import layers
from policies.engine.asking import Asked, Setting
from policies.engine.facts import LookUp
from policies.engine.layers import Layer, Verdict
from policies.engine.memory import Event, Memory
from policies.engine.violations import BASELINE


class LayeredRun:
    """Tells each policy's memory of all that happens in a run. Give the baseline's first."""

    def __init__(self, memories: Sequence[Memory], setting: Setting | None = None) -> None:
        self._runs = [(memory.policy, memory.start_run(setting=setting)) for memory in memories]

    def fetch_with(self, fetch: Callable[[LookUp], Any]) -> None:
        for _policy, run in self._runs:
            run.facts.fetch = fetch

    def record(self, event: Event) -> None:
        for policy, run in self._runs:
            run.record(self._for(policy, event))

    def add_message(self, text: str) -> None:
        for _policy, run in self._runs:
            run.add_message(text)

    def spend(self, at: datetime, cost_usd: Decimal, tokens: int) -> None:
        for _policy, run in self._runs:
            run.spend(at, cost_usd, tokens)

    def vouch(self, number: int, trust_key: str) -> None:
        for _policy, run in self._runs:
            run.vouch(number, trust_key)

    def judge(self, event: Event, setting: Setting, *, approved: bool = False) -> Verdict:
        """Judge a call that has not been recorded yet."""
        asked = Asked(event.tool, event.arguments, event.at, event.cost_usd, event.tokens)
        each = [Layer(policy, run, run.facts_of(self._for(policy, event))) for policy, run in self._runs]
        return layers.judge(each, asked, setting, approved=approved)

    def _for(self, policy: AgentPolicy, event: Event) -> Event:
        """Leave out the facts that a test gives for the other policy."""
        if len(self._runs) == 1 or not event.given_facts:
            return event
        own = {}
        for name, result in event.given_facts.items():
            if name.startswith(BASELINE) == policy.baseline:
                own[name.removeprefix(BASELINE)] = result
        return replace(event, given_facts=own)
