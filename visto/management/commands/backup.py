from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from visto import backups
from visto.management.base import VistoCommand


class Command(VistoCommand):
    help = "Write the database and the generated keys to a new file. It is safe beside a running server."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def needs_database(self, options: dict[str, Any]) -> bool:
        # A backup before an upgrade must not be the thing that migrates.
        return False

    def do_run(self, file: Path, **options: Any) -> None:
        try:
            backups.write(file)
        except backups.BackupError as error:
            raise CommandError(str(error)) from None
        self.stdout.write(f"Wrote {file}. It holds secrets and personal data.")
