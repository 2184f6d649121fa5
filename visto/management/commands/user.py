import sys
from getpass import getpass
from typing import Any

from django.core.management import CommandParser

from agents import expiry
from visto.accounts import factors, logins, people
from visto.accounts.models import Role, User
from visto.management.base import EXPIRES, VistoCommand, named
from visto_core.actors import COMMAND_LINE


class Command(VistoCommand):
    help = "Add a person, set their password, unlock them, remove a lost second factor, or print a token."

    def add_arguments(self, parser: CommandParser) -> None:
        commands = self.subcommands(parser)
        add = commands.add_parser("add", help="add a person")
        add.add_argument("--role", required=True, type=str.lower, choices=Role.values)
        add.add_argument("--group", action="append", default=[], help="an approver group; may be repeated")
        add.add_argument(
            "--team",
            action="append",
            default=[],
            help="may be repeated. With none, an admin or an auditor has all",
        )
        add.add_argument("--email", default="")
        password = commands.add_parser("password", help="set a password")
        for command in (add, password):
            command.add_argument("name")
            command.add_argument("--password-stdin", action="store_true", help="read it from standard input")
        commands.add_parser("unlock", help="end a lock-out after failed logins").add_argument("name")
        token = commands.add_parser("token", help="print a new token, alone on standard output")
        token.add_argument("name")
        token.add_argument("--expires", default="", metavar="WHEN", help=EXPIRES)
        reset = commands.add_parser("reset-second-factor", help="let them start a second factor anew")
        reset.add_argument("name")

    def do_add(
        self,
        name: str,
        role: str,
        group: list[str],
        team: list[str],
        email: str,
        password_stdin: bool,
        **options: Any,
    ) -> None:
        password = _read_password() if password_stdin else None
        people.add(name, role, by=COMMAND_LINE, password=password, email=email, groups=group, teams=team)
        self.note(f"Added {name} as {role}.")
        if password is None:
            self.note(f"To let them log in, run: visto user password {name}")

    def do_password(self, name: str, password_stdin: bool, **options: Any) -> None:
        user = named(User, name, "username")
        people.set_password(user, _read_password() if password_stdin else getpass(), by=COMMAND_LINE)
        self.note(f"Set the password of {name}.")

    def do_unlock(self, name: str, **options: Any) -> None:
        unlocked = logins.unlock(named(User, name, "username"), by=COMMAND_LINE)
        self.note(f"Unlocked {name}." if unlocked else f"{name} was not locked out.")

    def do_token(self, name: str, expires: str, **options: Any) -> None:
        user = named(User, name, "username")
        self.stdout.write(people.issue_token(user, by=COMMAND_LINE, expires_at=expiry.read(expires)))

    def do_reset_second_factor(self, name: str, **options: Any) -> None:
        user = named(User, name, "username")
        if not factors.reset(user, by=COMMAND_LINE):
            self.note(f"{name} has no second factor.")
        elif hasattr(user, "identity"):
            self.note(f"Ended the sessions of {name}, who has no second factor now, and an hour to add one.")
        else:
            self.note(f"Removed the second factor of {name}, and ended their sessions.")


def _read_password() -> str:
    return sys.stdin.readline().rstrip("\r\n")
