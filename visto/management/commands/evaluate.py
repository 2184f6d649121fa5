import json
from argparse import ArgumentTypeError
from typing import Any

from django.core.management import CommandError, CommandParser
from rich.console import Console

from agents.evaluation import cases, reports, scores, service, store
from agents.evaluation.matching import ARGUMENT_MODES
from agents.evaluation.scores import THRESHOLDS, Tally
from agents.models import OPEN, Agent
from policies.engine.money import usd
from policies.engine.patterns import check_pattern
from policies.format.fields import count
from visto.management import selection
from visto.management.base import VistoCommand, named
from visto_core.actors import COMMAND_LINE

MAX_TRIALS = 20


def share(text: str) -> float:
    if not 0 <= (value := float(text.replace(",", "."))) <= 1:
        raise ArgumentTypeError("give a number from 0 to 1")
    return value


def trials(text: str) -> int:
    if not 1 <= (value := int(text)) <= MAX_TRIALS:
        raise ArgumentTypeError(f"give a whole number from 1 to {MAX_TRIALS}")
    return value


class Command(VistoCommand):
    help = "Score an agent's closed runs, or run a hosted agent over cases. Exits 1 when a gate fails."

    def add_arguments(self, parser: CommandParser) -> None:
        selection.add_arguments(parser)
        parser.add_argument(
            "--cases", metavar="FILE", help="JSON Lines, YAML or CSV; --label then labels the new runs"
        )
        parser.add_argument(
            "--trials", type=trials, default=1, metavar="N", help=f"runs of each case, up to {MAX_TRIALS}"
        )
        parser.add_argument("--handoff-tool", type=check_pattern, action="append", default=[], metavar="TOOL")
        parser.add_argument(
            "--arguments", choices=ARGUMENT_MODES, default="exact", help="how calls are compared"
        )
        for gate, kind in zip(THRESHOLDS, (share, share, usd, count, share), strict=True):
            flag = f"--{gate.option.replace('_', '-')}"
            shown = "off" if gate.default is None else gate.default
            parser.add_argument(flag, type=kind, metavar="N", help=f"{shown} by default")
        output = parser.add_mutually_exclusive_group()
        output.add_argument("--json", action="store_true")
        output.add_argument("--junit", action="store_true", help="print JUnit XML")

    def do_run(self, **options: Any) -> None:
        agent = options["agent"]
        handoff_tools = options["handoff_tool"] or named(Agent, agent).handoff_tools
        tally = Tally(self._records(options), handoff_tools=handoff_tools, arguments=options["arguments"])
        if not tally.runs:
            raise CommandError(f"{agent} has no closed runs to score. Import some, or give --cases.")
        gates = scores.gates(tally, options)
        if options["json"]:
            self.stdout.write(json.dumps(reports.as_json(agent, tally, gates), indent=2))
        elif options["junit"]:
            self.stdout.write(reports.as_junit(agent, gates))
            if tally.rewards.note:
                self.stderr.write(tally.rewards.note)
        else:
            console = Console(width=120)
            with console.capture() as table:
                console.print(reports.as_table(agent, tally, gates))
            self.stdout.write(table.get())
        if failed := [gate.name for gate in gates if gate.passed is False]:
            raise CommandError(f"Failed gates: {', '.join(failed)}.")

    def _records(self, options: dict[str, Any]) -> Any:
        if not options["cases"]:
            return store.read(selection.runs(options).exclude(status__in=OPEN))
        try:
            found = cases.load(options["cases"])
        except cases.InvalidCases as error:
            raise CommandError(f"{options['cases']}: {error}") from None
        agent = named(Agent, options["agent"])
        return service.run_cases(agent, found * options["trials"], dict(options["label"]), by=COMMAND_LINE)
