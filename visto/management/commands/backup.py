from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from audit.models import Entry
from visto.installation import backups
from visto.management.base import VistoCommand, database_in_use, entries, require_an_installation
from visto_core.actors import COMMAND_LINE


class Command(VistoCommand):
    help = "Write the database and the generated keys to a new file. It is safe beside a running server."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def needs_database(self, options: dict[str, Any]) -> bool:
        # A backup before an upgrade must not be the thing that migrates.
        return False

    def do_run(self, file: Path, **options: Any) -> None:
        require_an_installation("No backup was written")
        count = Entry.objects.visible_to(COMMAND_LINE).count()
        try:
            backups.write(file)
        except backups.BackupError as error:
            raise CommandError(str(error)) from None
        self.stdout.write(f"Wrote {file}. It holds secrets and personal data.")
        self.stdout.write(f"Database: {database_in_use()}, with {entries(count)} in its audit log")
        if left_out := backups.keys_left_out():
            self.note(
                f"Keys in force that are not in the file: {', '.join(left_out)}. "
                "Keep them yourself, and set them again where you restore: "
                "the secrets of channels and tools open only with the secret key."
            )
