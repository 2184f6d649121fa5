"""`outside`: a path must be in one of some folders."""

import posixpath
from collections.abc import Collection, Mapping

from pydantic.dataclasses import dataclass

from policies.clauses import phrases
from policies.clauses.base import STRICT, Clause, Finding, Needs, Stage
from policies.clauses.phrases import Phrase, gettext_noop
from policies.engine.patterns import ToolSet
from policies.engine.situation import Situation
from policies.format import fields as f


@dataclass(frozen=True, config=STRICT)
class Outside(Clause):
    """Fires unless a path is absolute, and in one of some folders."""

    arg: f.ArgumentName
    """The argument that holds the path."""
    of: f.Folders
    """Absolute folders."""

    def check(self, call: Situation, tools: ToolSet) -> Finding | None:
        # The folders are absolute, so no relative path is in one.
        path = posixpath.normpath(call.text(self.arg)) + "/"
        if any(path.startswith(folder.removesuffix("/") + "/") for folder in self.of):
            return None
        fact = f"{self.arg} is not an absolute path in {' or '.join(sorted(self.of))}."
        return Finding(fact, "Use a path in there.")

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
        text = gettext_noop("unless %(name)s is a path inside %(folders)s")
        return [Phrase(text, name=self.arg, folders=phrases.listed(self.of))]
