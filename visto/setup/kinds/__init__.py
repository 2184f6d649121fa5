"""The kinds of set-up. Each has one description, from which its API, files, proposals and labels come."""

from visto.setup.documents import Document
from visto.setup.kinds.agent import AGENTS
from visto.setup.kinds.channel import CHANNELS
from visto.setup.kinds.description import Field, Kind, Resource
from visto.setup.kinds.pages_only import MODELS, PAUSES, TOOLS, UPSTREAM_TOOLS
from visto.setup.kinds.person import PEOPLE
from visto.setup.kinds.policy import POLICIES
from visto.setup.kinds.team import TEAMS
from visto.setup.kinds.upstream import UPSTREAMS

RESOURCES: dict[str, Resource] = {
    each.plural: each for each in (TEAMS, POLICIES, AGENTS, UPSTREAMS, CHANNELS, PEOPLE)
}


def every() -> list[Kind]:
    return [*RESOURCES.values(), TOOLS, UPSTREAM_TOOLS, MODELS, PAUSES]


def document(row: object) -> Document:
    for kind in every():
        if isinstance(row, kind.model):
            return kind.document(row)
    raise TypeError(f"A {type(row).__name__} is no part of the set-up.")


def field_named(name: str) -> Field | None:
    """A name has one meaning in all kinds, since the audit log gives it alone."""
    return next((field for kind in every() for field in kind.fields if field.name == name), None)
