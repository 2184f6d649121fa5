from typing import Any

from django.core.management import CommandError, CommandParser

from audit import log
from policies import files, versions
from policies.models import Policy
from policies.syntax import InvalidFile
from visto.management.base import VistoCommand, named


class Command(VistoCommand):
    help = "Apply or export a policy."

    def add_arguments(self, parser: CommandParser) -> None:
        commands = self.subcommands(parser)
        commands.add_parser("apply", help="store a new version if the file differs").add_argument("file")
        commands.add_parser("export", help="print the current version").add_argument("name")

    def apply(self, file: str, **options: Any) -> None:
        try:
            version, stored = versions.apply(files.read(file), by=log.COMMAND_LINE)
        except InvalidFile as error:
            raise CommandError("\n".join(f"{file}, {problem}" for problem in error.problems)) from None
        self.stdout.write(
            f"{version.policy}: {'stored' if stored else 'unchanged at'} version {version.number}"
        )

    def export(self, name: str, **options: Any) -> None:
        policy = named(Policy.objects.all(), name)
        self.stdout.write(files.to_yaml(versions.load(policy.current_id)))
