from pathlib import Path
from typing import Any

from django.core.management import CommandError

from agents import pauses
from audit import log
from audit.chain import BrokenChain
from visto import backups
from visto.management.base import migrate
from visto.management.commands import backup


class Command(backup.Command):
    help = "Load a backup into an empty database, verify its chain, and pause all agents."

    def do_run(self, file: Path, **options: Any) -> None:
        try:
            backups.restore(file)
            migrate()
            # A call that waits in the backup may have run since, and must not run again unseen.
            pauses.pause(None, by=log.COMMAND_LINE)
            tip = log.verify()
        except (backups.BackupError, BrokenChain) as error:
            raise CommandError(str(error)) from None
        self.stdout.write(f"Restored. The chain holds: {tip.sequence} entries.")
        self.stdout.write("All agents are paused. Check the open runs, then: visto agent resume --all")
