import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.management import CommandError, CommandParser

from agents.models import Agent
from approvals.tuning import drafting
from approvals.tuning import service as tuning
from policies import files, versions
from policies.engine.summaries import counted
from policies.format.definition import AgentPolicy
from policies.format.syntax import InvalidFile
from policies.models import Policy, PolicyVersion
from policies.testing import cases, checking
from visto.accounts import people
from visto.management import selection
from visto.management.base import VistoCommand, named, team_named
from visto.setup import resources
from visto_core.actors import COMMAND_LINE


class Command(VistoCommand):
    help = "Draft, check, test, apply, export or backtest a policy."

    def add_arguments(self, parser: CommandParser) -> None:
        commands = self.subcommands(parser)
        init = commands.add_parser("init", help="print a draft from an agent's recorded runs and known tools")
        init.add_argument("--agent", required=True, metavar="NAME")
        check = commands.add_parser("check", help="validate a file, with no database")
        check.add_argument("file")
        test = commands.add_parser(
            "test", help="check calls against their expected decisions, with no database"
        )
        test.add_argument("file", metavar="POLICY")
        test.add_argument("cases_file", metavar="CASES")
        test.add_argument(
            "--baseline",
            nargs="?",
            const=True,
            metavar="FILE",
            help="test it under this baseline or, with no FILE, as the baseline",
        )
        apply = commands.add_parser("apply", help="store a new version if the file differs")
        apply.add_argument("file")
        apply.add_argument("--team", help="only its people see the policy")
        apply.add_argument("--managed", action="store_true", help="mark it, so that no page edits it")
        export = commands.add_parser("export", help="print the current version")
        export.add_argument("name")
        export.add_argument("--as-written", action="store_true", help="with its comments and layout")
        backtest = commands.add_parser("backtest", help="replay an agent's stored runs against a draft")
        backtest.add_argument("file")
        backtest.add_argument("--json", action="store_true")
        selection.add_arguments(backtest, needs_an_agent=False)
        for each in (check, apply, backtest):
            each.add_argument(
                "--baseline", action="store_true", help="it binds every agent, as well as its own policy"
            )
        commands.add_parser("schema", help="print the JSON Schema of policy files")

    def needs_database(self, options: dict[str, Any]) -> bool:
        return options["subcommand"] not in ("check", "test", "schema")

    def do_init(self, agent: str, **options: Any) -> None:
        self.stdout.write(drafting.draft(named(Agent, agent), by=COMMAND_LINE))

    def do_check(self, file: str, baseline: bool, **options: Any) -> None:
        policy = self._read(file, baseline=baseline or None)[1]
        self.stdout.write(f"{policy.name}: valid. Rules: {len(policy.rules)}.")

    def do_test(self, file: str, cases_file: str, baseline: str | bool | None, **options: Any) -> None:
        policy, say = self._read(file, baseline=baseline is True or None)[1], self.stdout.write
        under = self._read(baseline, baseline=True)[1] if isinstance(baseline, str) else None
        if under and policy.baseline:
            raise CommandError(f"{file} is a baseline too. Give an agent's own policy first.")
        with _mistakes_in(cases_file):
            report = checking.check(policy, cases.parse(files.read(cases_file), policy, under), under)
        for miss in report.misses:
            say(f"{cases_file}, line {miss.line}: {miss.name}")
            say(f"  expected: {miss.expected}\n  got:      {miss.got}\n  why:      {miss.why}\n\n")
        passed = report.cases - len(report.misses)
        say(f"{policy.name}: {passed} of {counted(report.cases, 'case')} passed.")
        if policy.observes or (under and under.observes):
            say(
                "It was tested as if it enforced. While it has `mode: observe`, it stops none of these calls."
            )
        if report.misses:
            raise SystemExit(1)
        if report.untested:
            say(f"Rules that decided no call: {', '.join(sorted(report.untested))}.")

    def do_apply(self, file: str, team: str | None, managed: bool, baseline: bool, **options: Any) -> None:
        source, policy = self._read_for_this_server(file, baseline, empty_groups=people.empty_groups)
        fields = {
            "text": source,
            **({"baseline": True} if baseline else {}),
            **({"team": team_named(team)} if team is not None else {}),
            **({"managed": True} if managed else {}),
        }
        outcome = resources.put(
            resources.Item(kind="policies", name=policy.name, fields=fields), by=COMMAND_LINE
        )
        number = outcome.after["version"]
        is_stored = number != (outcome.before or {}).get("version")
        said = f"{policy.name}: {'stored' if is_stored else 'unchanged at'} version {number}"
        self.stdout.write(f"{said}, as the baseline" if policy.baseline else said)

    def do_export(self, name: str, as_written: bool, **options: Any) -> None:
        current = PolicyVersion.objects.visible_to(COMMAND_LINE).get(pk=named(Policy, name).current_id)
        self.stdout.write(current.source if as_written else files.to_yaml(versions.load(current.pk)))

    def do_backtest(self, file: str, baseline: bool, **options: Any) -> None:
        policy, runs = self._read_for_this_server(file, baseline)[1], selection.runs(options)
        if options["agent"] is None and not policy.baseline:
            raise CommandError("Name an agent with --agent. Only a baseline is backtested over all of them.")
        report = tuning.backtest_runs(policy, runs, by=COMMAND_LINE)
        if options["json"]:
            self.stdout.write(json.dumps(report.to_dict(), indent=2))
            return
        rate, say = report.approvals_per_day, self.stdout.write
        say(f"{counted(report.runs, 'run')}, {counted(report.calls, 'call')}")
        if report.runs_not_judged:
            say(
                f"Not judged: {counted(report.runs_not_judged, 'run')}, stored without "
                "the arguments or the times that a rule needs. Import files that have them."
            )
        say(f"{report.allow} allowed, {report.ask} held, {report.deny} denied")
        if report.confirm:
            say(f"{report.confirm} more put to the requester, and to no operator")
        for (rule, effect), count in report.by_rule.most_common():
            say(f"{count:>8} {effect:<4} {rule}")
        has_goals = runs.filter(goal_achieved__isnull=False, erased_at=None).exists()
        met = f", of which {report.runs_denied_goal_met} met the goal" if has_goals else ""
        say(f"Runs with a denial: {report.runs_denied}{met}")
        say(f"Runs with a hold: {report.runs_held}")
        if report.runs_held_undated:
            say("Approvals a day: no data, because runs with a hold were imported with no times")
        else:
            say(f"Approvals a day: {rate['before']:.1f} as recorded, {rate['after']:.1f} under this policy")

    def do_schema(self, **options: Any) -> None:
        self.stdout.write(json.dumps(files.json_schema(), indent=2))

    def _read_for_this_server(self, file: str, baseline: bool, **asking: Any) -> tuple[str, AgentPolicy]:
        with _mistakes_in(file):
            baseline = baseline or versions.is_meant_for_the_baseline(files.read(file))
        return self._read(file, baseline=baseline or None, **asking)

    def _read(self, file: str, **asking: Any) -> tuple[str, AgentPolicy]:
        with _mistakes_in(file):
            source = files.read(file)
            policy, warnings = files.check(source, **asking)
        for warning in warnings:
            self.note(f"Warning: {file}, {warning}")
        return source, policy


@contextmanager
def _mistakes_in(file: str) -> Iterator[None]:
    try:
        yield
    except InvalidFile as error:
        raise CommandError("\n".join(f"{file}, {problem}" for problem in error.problems)) from None
