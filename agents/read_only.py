"""The built-in kind `read_only`: the tools of an agent that are known only to read."""

from functools import cached_property

from agents.hosted import programs
from agents.models import Agent, Run
from agents.storage import lookups
from agents.tools import Tool
from agents.upstreams import catalogue


class ReadOnlyTools:
    """Supports `name in tools`. It asks the database only about the names that it is asked about."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._known: dict[object, bool] = {}

    @classmethod
    def of_run(cls, run: Run) -> "ReadOnlyTools | tuple[()]":
        """Take a locked run. Nothing is known of the tools that an agent's own runtime runs."""
        if run.agent.program or run.agent.has_upstreams:
            return cls(run.agent)
        return ()

    @classmethod
    def of_the_agent_named(cls, name: str) -> "ReadOnlyTools | tuple[()]":
        agent = Agent.objects.filter(name=name).first()
        return cls(agent) if agent else ()

    def __contains__(self, name: object) -> bool:
        if name not in self._known:
            self._known[name] = self._look_up(str(name))
        return self._known[name]

    def _look_up(self, name: str) -> bool:
        if name in self._hosted:
            return self._hosted[name].read_only
        pinned = catalogue.find(self._agent.pk, name)
        if pinned is None:
            return False
        return catalogue.is_read_only(lookups.upstream(pinned.upstream_id), pinned.name, pinned.accepted_json)

    @cached_property
    def _hosted(self) -> dict[str, Tool]:
        return programs.tools_of(self._agent) if self._agent.program else {}
