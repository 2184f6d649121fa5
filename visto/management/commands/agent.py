from typing import Any

from django.core.management import CommandParser
from django.db import transaction

from agents import keys, registry, roster
from agents.models import Agent
from audit import log
from policies.models import Policy
from visto.management.base import VistoCommand, named


class Command(VistoCommand):
    help = "Add an agent, or print a new key. The key is alone on standard output, and is shown only once."

    def add_arguments(self, parser: CommandParser) -> None:
        commands = self.subcommands(parser)
        add = commands.add_parser("add", help="add an agent and print its first key")
        add.add_argument("name")
        add.add_argument("--policy", required=True)
        add.add_argument("--program", default="", choices=sorted(registry.programs), help="host it in Visto")
        commands.add_parser("key", help="print a new key").add_argument("name")

    def add(self, name: str, policy: str, program: str, **options: Any) -> None:
        agent = Agent(name=name, policy=named(Policy.objects.all(), policy), program=program)
        with transaction.atomic():
            key = keys.issue(roster.save(agent, by=log.COMMAND_LINE), by=log.COMMAND_LINE)
        self.stdout.write(key)

    def key(self, name: str, **options: Any) -> None:
        self.stdout.write(keys.issue(named(Agent.objects.all(), name), by=log.COMMAND_LINE))
