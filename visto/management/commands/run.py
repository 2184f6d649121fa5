from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from rich.console import Console
from rich.progress import Progress

from agents.recorded import service
from agents.recorded.files import BadRecord
from policies.engine.summaries import counted
from visto.management import selection
from visto.management.base import VistoCommand
from visto_core.actors import COMMAND_LINE


class Command(VistoCommand):
    help = "Import recorded runs: messages, sessions, traces or benchmark results. The format is recognised."

    def add_arguments(self, parser: CommandParser) -> None:
        command = self.subcommands(parser).add_parser(
            "import", help="store the runs in JSON or JSON Lines files"
        )
        command.add_argument("files", nargs="+", metavar="FILE")
        command.add_argument("--agent", required=True, help="created if need be")
        selection.add_label(command, "give the runs this label; may be repeated")
        command.add_argument(
            "--dry-run", action="store_true", help="say what the files hold, and store nothing"
        )

    def do_import(
        self, files: list[str], agent: str, label: list[tuple[str, str]], dry_run: bool, **options: Any
    ) -> None:
        console = Console(stderr=True)
        sources = [(name, Path(name)) for name in files]
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Importing", total=1)
            try:
                for progress in service.import_runs(
                    sources, agent, by=COMMAND_LINE, labels=dict(label), dry_run=dry_run
                ):
                    bar.update(task, completed=progress.done)
            except BadRecord as error:
                raise CommandError(f"{error} Nothing was stored.") from None
        self.stdout.write(
            f"{agent}: {'would store' if dry_run else 'stored'} "
            f"{counted(progress.runs, 'run')} with {counted(progress.calls, 'call')}; "
            f"{counted(progress.known, 'was', 'were')} already there."
        )
        if progress.grown:
            self.stdout.write(
                f"{'Would bring' if dry_run else 'Brought'} {counted(progress.grown, 'session')} up to date, "
                f"with {counted(progress.grown_calls, 'new call')}."
            )
        if progress.closed:
            self.stdout.write(
                f"Warning: the new calls of {counted(progress.closed, 'session')} are left out, because "
                "the stored run is erased or full. Import them under another agent's name."
            )
        for line in progress.found.lines:
            self.stdout.write(line)
        for warning in progress.found.warnings:
            self.stdout.write(f"Warning: {warning}")
        if dry_run:
            self.stdout.write("This was a dry run. Nothing was stored.")
