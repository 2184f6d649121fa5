from typing import Any

from django.core.management import CommandParser
from django.db import transaction

from agents import configuration, expiry, keys, pauses
from agents.hosted import registry
from agents.models import Agent, Pause
from agents.upstreams import configuration as upstreams
from agents.upstreams.models import SEPARATOR
from policies.models import Policy
from visto.management.base import (
    EXPIRES,
    VistoCommand,
    named,
    require_an_installation,
    risks_of_a_restore,
    team_named,
)
from visto_core.actors import COMMAND_LINE


class Command(VistoCommand):
    help = "Add, pause or resume an agent, or print a new key: alone on standard output, and only once."

    def add_arguments(self, parser: CommandParser) -> None:
        commands = self.subcommands(parser)
        add = commands.add_parser("add", help="add an agent and print its first key")
        add.add_argument("name")
        add.add_argument("--policy", required=True)
        add.add_argument("--program", default="", choices=sorted(registry.programs), help="host it in Visto")
        add.add_argument("--team", help="only its people see the agent")
        key = commands.add_parser("key", help="print a new key")
        key.add_argument("name")
        for command in (add, key):
            command.add_argument("--expires", default="", metavar="WHEN", help=EXPIRES)
        commands.add_parser("retire-keys", help="revoke all its keys but the newest").add_argument("name")
        connect = commands.add_parser("connect", help="let it use an upstream through the gateway")
        for command in (connect, commands.add_parser("disconnect", help="take an upstream away from it")):
            command.add_argument("name")
            command.add_argument("upstream")
        connect.add_argument("--no-prefix", action="store_true", help="its tools keep their own names")
        for name, summary in [("pause", "refuse every call, at once"), ("resume", "lift a pause")]:
            which = commands.add_parser(name, help=summary).add_mutually_exclusive_group(required=True)
            which.add_argument("name", nargs="?")
            which.add_argument("--all", action="store_true", help="the switch for all agents")

    def do_add(
        self, name: str, policy: str, program: str, team: str | None, expires: str, **options: Any
    ) -> None:
        agent = Agent(name=name, policy=named(Policy, policy), program=program, team_id=team_named(team))
        with transaction.atomic():
            agent = configuration.save(agent, by=COMMAND_LINE)
            key = keys.issue(agent, by=COMMAND_LINE, expires_at=expiry.read(expires))
        self.stdout.write(key)

    def do_key(self, name: str, expires: str, **options: Any) -> None:
        self.stdout.write(keys.issue(named(Agent, name), by=COMMAND_LINE, expires_at=expiry.read(expires)))

    def do_retire_keys(self, name: str, **options: Any) -> None:
        older = list(named(Agent, name).keys.filter(revoked_at=None))[1:]
        for key in older:
            keys.revoke(key, by=COMMAND_LINE)
        self.stdout.write(f"Keys revoked: {len(older)}")

    def do_connect(self, name: str, upstream: str, no_prefix: bool, **options: Any) -> None:
        upstreams.connect(named(Agent, name), upstream, by=COMMAND_LINE, prefixed=not no_prefix)
        prefix = "" if no_prefix else upstream + SEPARATOR
        self.note(f"{name} has the tools of {upstream} at /mcp, as {prefix}TOOL.")

    def do_disconnect(self, name: str, upstream: str, **options: Any) -> None:
        upstreams.connect(named(Agent, name), upstream, by=COMMAND_LINE, connected=False)
        self.note(f"{name} no longer has the tools of {upstream}.")

    def do_pause(self, name: str | None, **options: Any) -> None:
        require_an_installation("Nothing was paused")
        pauses.pause(None if name is None else named(Agent, name), by=COMMAND_LINE)
        self._say_who_is_paused()

    def do_resume(self, name: str | None, **options: Any) -> None:
        if risks := risks_of_a_restore():
            self.note(f"A backup was restored:\n{risks}")
        pauses.resume(None if name is None else named(Agent, name), by=COMMAND_LINE)
        if name is not None and pauses.all_paused():
            self.stdout.write(f"{name} is still paused, as all agents are. Run: visto agent resume --all")
            return
        self._say_who_is_paused()
        if name is None and Pause.objects.visible_to(COMMAND_LINE).exists():
            self.note("Those were paused by name, and still are. For each, run: visto agent resume NAME")

    def _say_who_is_paused(self) -> None:
        paused = [
            str(pause.agent or "all agents")
            for pause in Pause.objects.visible_to(COMMAND_LINE).select_related("agent")
        ]
        self.stdout.write(f"Paused: {', '.join(paused) or 'none'}")
