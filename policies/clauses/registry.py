"""Every clause, under its key in a rule. A rule's words name its clauses in this order."""

from typing import Any

from pydantic.dataclasses import dataclass

from policies.clauses.after import After
from policies.clauses.base import STRICT
from policies.clauses.command import Command
from policies.clauses.once import Once
from policies.clauses.outside import Outside
from policies.clauses.total import Total
from policies.clauses.unsourced import Unsourced
from policies.clauses.when import WhenText


@dataclass(frozen=True, config=STRICT)
class Clauses:
    when: WhenText | None = None
    after: After | None = None
    once: Once | None = None
    # These two are no clauses. They only keep their places among a Rule's positional arguments.
    message: Any = None
    approval: Any = None
    unsourced: Unsourced | None = None
    total: Total | None = None
    command: Command | None = None
    outside: Outside | None = None
