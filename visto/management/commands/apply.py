import json
import os
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import CommandError, CommandParser
from rest_framework import exceptions

from approvals.errors import Conflict
from policies.engine.summaries import counted
from visto.api import problems, shapes
from visto.management import folder
from visto.management.base import VistoCommand, require_the_servers_key
from visto_core.actors import COMMAND_LINE
from visto_core.outbound import http
from visto_core.outbound.errors import NoAnswer, NotSent

SECONDS = 120
_MOST_BYTES = 8 * 2**20


class Command(VistoCommand):
    help = "Make teams, policies, agents and channels match a folder of files: all of them, or none."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", type=Path)
        parser.add_argument(
            "--dry-run", action="store_true", help="change nothing, and backtest the policies"
        )
        parser.add_argument("--url", help="of a Visto server. VISTO_TOKEN has an admin's token")
        parser.add_argument(
            "--managed", action="store_true", help="mark its policies, so that no page edits them"
        )

    def needs_database(self, options: dict[str, Any]) -> bool:
        return options["url"] is None

    def do_run(self, path: Path, dry_run: bool, url: str | None, managed: bool, **options: Any) -> None:
        try:
            described, warnings = folder.read(path, managed=managed)
        except folder.BadFolder as error:
            raise CommandError(f"Nothing was applied.\n{error}") from None
        for warning in warnings:
            self.note(f"Warning: {warning}")
        body = {**described, "dry_run": dry_run}
        answer = _here(body) if url is None else _there(url, body)
        if proposal := answer.get("proposal"):
            self.stdout.write(f"Nothing has changed yet. Another admin must approve it: {proposal['url']}")
            return
        self._report(answer, dry_run)

    def _report(self, answer: dict[str, Any], dry_run: bool) -> None:
        say, changed = (
            self.stdout.write,
            [each for each in answer["results"] if each["result"] != "unchanged"],
        )
        for each in changed:
            differences = f" ({', '.join(each['differences'])})" if each["differences"] else ""
            say(f"{each['kind']}/{each['name']}: {'would be ' * dry_run}{each['result']}{differences}")
        for each in answer.get("backtests", ()):
            older = (
                f", without {counted(each['runs_left_out'], 'older run')}" if each["runs_left_out"] else ""
            )
            calls = counted(each["calls"], "call")
            if not each["calls"]:
                say(f"Backtest of {each['agent']}: it has no recorded calls")
                continue
            say(f"Backtest of {each['agent']}: {each['newly_allowed']} newly allowed of {calls}{older}")
            for shift in each["shifts"]:
                say(f"{shift['calls']:>8} {shift['tool']}: {shift['shift'].replace('_', ' ')}")
        unchanged = len(answer["results"]) - len(changed)
        say(f"{len(changed)} {'to change' if dry_run else 'changed'}, {unchanged} unchanged")


def _here(body: dict[str, Any]) -> dict[str, Any]:
    if body.keys() & {"upstreams", "channels"}:
        require_the_servers_key()
    try:
        return shapes.applied(**shapes.Folder().run_validation(body), by=COMMAND_LINE)
    except (ValidationError, exceptions.ValidationError, Conflict) as error:
        raise _refused(json.loads(problems.handle(error, {}).content)) from None


def _there(url: str, body: dict[str, Any]) -> dict[str, Any]:
    if not (token := os.environ.get("VISTO_TOKEN", "").strip()).isascii() or not token:
        raise CommandError("Set VISTO_TOKEN to an admin's token. They issue it on their account page.")
    try:
        base = http.checked_url(url).rstrip("/").removesuffix("/admin").removesuffix("/api/v1")
    except ValueError:
        raise CommandError("Give --url an address that starts with https:// or http://.") from None
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    unknown = "It is not known whether anything was applied. Applying it again is safe."
    try:
        text = json.dumps(body, ensure_ascii=False)
        answer = http.send(f"{base}/api/v1/apply", text, headers, seconds=SECONDS, most_bytes=_MOST_BYTES)
        document = json.loads(answer.body)
    except NotSent as error:
        raise CommandError(f"Nothing was applied. {base} was not reached: {error}.") from None
    except NoAnswer as error:
        raise CommandError(f"{base} did not answer: {error}. {unknown}") from None
    except ValueError:
        document = None
    if isinstance(document, dict) and answer.is_success and document.keys() & {"results", "proposal"}:
        return document
    if isinstance(document, dict) and 400 <= answer.status < 500 and "detail" in document:
        raise _refused(document)
    raise CommandError(
        f"{base} answered HTTP {answer.status}, and not as Visto does when it applies. {unknown}"
    )


def _refused(problem: dict[str, Any]) -> CommandError:
    lines = [f"{place}: {said}" for place, said in problem.get("errors", {}).items()] or [problem["detail"]]
    return CommandError("\n".join(["Nothing was applied.", *lines]))
