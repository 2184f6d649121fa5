from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from django.db import connection

from audit.models import Entry
from visto.installation import backups
from visto.management.base import VistoCommand, database_in_use, entries
from visto_core.actors import COMMAND_LINE


class Command(VistoCommand):
    help = "Write the database and the generated keys to a new file. It is safe beside a running server."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def needs_database(self, options: dict[str, Any]) -> bool:
        # A backup before an upgrade must not be the thing that migrates.
        return False

    def do_run(self, file: Path, **options: Any) -> None:
        is_visto = Entry._meta.db_table in connection.introspection.table_names()
        count = Entry.objects.visible_to(COMMAND_LINE).count() if is_visto else 0
        try:
            backups.write(file)
        except backups.BackupError as error:
            raise CommandError(str(error)) from None
        self.stdout.write(f"Wrote {file}. It holds secrets and personal data.")
        self.stdout.write(f"Database: {database_in_use()}, with {entries(count)} in its audit log")
        if not count:
            problem = "the audit log is empty" if is_visto else "there is no Visto database here to back up"
            self.note(f"Warning: {problem}. Check VISTO_DATA_DIR and DATABASE_URL.")
        if left_out := backups.keys_left_out():
            self.note(
                f"Keys in force that are not in the file: {', '.join(left_out)}. "
                "Keep them yourself, and set them again where you restore: "
                "the secrets of channels and tools open only with the secret key."
            )
