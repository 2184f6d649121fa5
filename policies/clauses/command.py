"""`command`: what a shell line would run."""

from collections.abc import Collection, Mapping

from pydantic.dataclasses import dataclass

from policies.clauses import phrases
from policies.clauses.base import STRICT, Clause, Finding, Needs, Stage
from policies.clauses.phrases import Phrase, gettext_noop
from policies.engine import shell
from policies.engine.patterns import ToolSet
from policies.engine.situation import Situation
from policies.format import fields as f


@dataclass(frozen=True, config=STRICT)
class Command(Clause):
    """Fires by what a shell line would run."""

    arg: f.ArgumentName
    """The argument that holds the line."""
    runs: f.Commands | None = None
    """Fires if the line may run one of these, such as "git push"."""
    other_than: f.Commands | None = None
    """Fires unless every command in the line starts with one of these."""

    def __post_init__(self) -> None:
        if (self.runs is None) == (self.other_than is None):
            raise ValueError("Give either `runs` or `other_than`. For both, write two rules.")

    def check(self, call: Situation, tools: ToolSet) -> Finding | None:
        line = call.text(self.arg)
        if self.runs:
            if not shell.may_run(line, self.runs):
                return None
            named = " or ".join(sorted(self.runs))
            fact = f"The line runs {named}, or what it runs cannot be told from its text."
            return Finding(fact, "Leave that out, and write every command in plain words.")
        if shell.runs_only(line, self.other_than or ()):
            return None
        known = phrases.listed(self.other_than or ())
        fact = "The line does more than run these, in plain words and with no redirection to a file"
        return Finding(f"{fact}: {known}.", "Use only those.")

    def stage(self) -> Stage:
        return Stage.ALWAYS

    def needs(self) -> Needs:
        return Needs.ARGUMENTS

    def arguments_read(self) -> Collection[str]:
        return {self.arg}

    def tools_named(self) -> Mapping[str, Collection[str]]:
        return {}

    def can_be_granted(self) -> bool:
        return True

    def fixed_arguments(self) -> Collection[str]:
        return {self.arg}

    def describe(self) -> list[Phrase]:
        if self.runs:
            text = gettext_noop("if the shell line in %(name)s may run %(commands)s")
        else:
            text = gettext_noop("unless the shell line in %(name)s plainly runs only %(commands)s")
        return [Phrase(text, name=self.arg, commands=phrases.listed(self.runs or self.other_than or ()))]
