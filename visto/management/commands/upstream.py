import sys
from typing import Any

from django.core.management import CommandError, CommandParser

from agents.upstreams import checks, configuration
from agents.upstreams.models import Upstream
from agents.upstreams.schemas import unchecked_keywords
from policies.engine.summaries import counted
from visto.management.base import VistoCommand, named, require_the_servers_key, team_named
from visto_core.actors import COMMAND_LINE


class Command(VistoCommand):
    help = "Add an MCP server for the gateway to stand before, or check one."

    def add_arguments(self, parser: CommandParser) -> None:
        commands = self.subcommands(parser)
        add = commands.add_parser("add", help="add an upstream, and read its tools")
        add.add_argument("name")
        add.add_argument("--url", required=True, help="its Streamable HTTP address")
        add.add_argument(
            "--token-stdin", action="store_true", help="read its bearer token from standard input"
        )
        add.add_argument("--team", help="only that team's agents may use it")
        add.add_argument("--timeout", type=int, default=120, metavar="SECONDS", help="for one call")
        add.add_argument(
            "--read-only",
            action="append",
            default=[],
            dest="read_only_tools",
            metavar="TOOL",
            help="a tool that changes nothing, though it does not say so; repeat it for more",
        )
        for kind in ("resources", "prompts"):
            add.add_argument(
                f"--{kind}", action="store_true", help=f"pass on its {kind}, which no policy judges"
            )
        commands.add_parser(
            "check", help="read its tools; exits 1 if it is down or one has changed"
        ).add_argument("name")

    def do_add(self, name: str, url: str, token_stdin: bool, team: str | None, **options: Any) -> None:
        require_the_servers_key()
        token = sys.stdin.readline().strip() if token_stdin else ""
        if token_stdin and not token:
            raise CommandError("Standard input has no token.")
        settings = {each: options[each] for each in ("timeout", "resources", "prompts", "read_only_tools")}
        upstream = Upstream(name=name, url=url, token=token, team_id=team_named(team), **settings)
        upstream = checks.check(configuration.save(upstream, by=COMMAND_LINE), by=COMMAND_LINE)
        if upstream.problem:
            self.note(f"Added {name}. Warning: it is unavailable: {upstream.problem}.")
        else:
            self.note(f"Added {name}, with {counted(upstream.tools.count(), 'tool')}.")

    def do_check(self, name: str, **options: Any) -> None:
        upstream = checks.check(named(Upstream, name), by=COMMAND_LINE)
        if upstream.problem:
            raise CommandError(f"{name} is unavailable: {upstream.problem}.")
        tools = list(upstream.tools.filter(is_listed=True))
        for tool in tools:
            if not tool.accepted_json:
                self.stdout.write(f"{tool} (new)")
            elif tool.changed_json:
                self.stdout.write(f"{tool} (changed)")
            elif tool.name in upstream.read_only_tools:
                self.stdout.write(f"{tool} (only reads, by an admin's word)")
            else:
                self.stdout.write(str(tool))
            if keywords := unchecked_keywords(tool.accepted_json):
                # The upstream chose these names, so none may reach the terminal as a control character.
                self.stdout.write(f"  Visto does not check: {', '.join(map(repr, keywords))}")
        if changed := [tool for tool in tools if tool.changed_json]:
            raise CommandError(
                f"{counted(len(changed), 'tool')} changed or new. An admin accepts that under Upstreams."
            )
