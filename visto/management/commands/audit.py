from typing import Any

from django.core.management import CommandError, CommandParser

from audit import log
from audit.chain import BrokenChain
from visto.management.base import VistoCommand


class Command(VistoCommand):
    help = "Verify the audit log."

    def add_arguments(self, parser: CommandParser) -> None:
        self.subcommands(parser).add_parser("verify", help="check the chain; exit 1 at the first bad entry")

    def do_verify(self, **options: Any) -> None:
        try:
            tip = log.verify()
        except BrokenChain as error:
            raise CommandError(str(error)) from None
        self.stdout.write(f"The chain holds: {tip.sequence} entries, ending in {tip.hash}.")
