import json
from typing import Any

from django.core.management import CommandParser

from agents.evaluation import service
from approvals.tuning import findings
from visto.management import selection
from visto.management.base import VistoCommand


class Command(VistoCommand):
    help = "List the pairs of tools that an agent usually calls in one order, and how often it does not."

    def add_arguments(self, parser: CommandParser) -> None:
        selection.add_arguments(parser)
        parser.add_argument("--json", action="store_true")

    def do_run(self, **options: Any) -> None:
        found = findings.find(service.recent(selection.runs(options)))
        if options["json"]:
            rows = [
                {
                    **vars(each),
                    "exceptions": [run.id for run in each.exceptions],
                    "rate": each.rate,
                    "rule": each.rule,
                }
                for each in found
            ]
            self.stdout.write(json.dumps(rows, indent=2))
            return
        for each in found:
            same = f" (same {json.dumps(each.same)[1:-1]})" if each.same else ""
            phrases = f", with {', '.join(map(repr, each.phrases))}" if each.phrases else ""
            broken = f"not in {len(each.exceptions)} of {each.runs} runs ({each.rate:.0%})"
            held = broken if each.exceptions else f"in all {each.runs} runs"
            self.stdout.write(f"{each.before} before {each.then}{same}: {held}{phrases}")
        if not found:
            self.note(f"No order stands out. A pair needs {findings.FEWEST_RUNS} runs.")
