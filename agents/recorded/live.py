"""Sessions that Visto already has, because its hook recorded them as they happened."""

from django.db.models import Q

from agents import erased_ids
from agents.evaluation.records import RunRecord
from agents.models import Agent, Origin
from agents.recorded.source import session_id

# The hook names a run after its program and its session, with a random ending.
_PROGRAMS = ("claude-code:", "codex:", "gemini-cli:")
_IMPORTED = session_id("", "").removesuffix(":")


def is_the_hooks(external_id: str) -> bool:
    return external_id.startswith(_PROGRAMS)


def others(agent: Agent, records: list[RunRecord]) -> list[RunRecord]:
    """Return those of the records that the agent has no live run of."""
    wanted, stems = Q(), []
    for record in records:
        stem = record.external_id.removeprefix(_IMPORTED)
        if record.external_id.startswith(_IMPORTED) and is_the_hooks(stem):
            wanted |= Q(external_id__startswith=f"{stem}:")
            stems.append(stem)
    if not wanted:
        return records
    names = agent.runs.filter(wanted, origin=Origin.LIVE).values_list("external_id", flat=True)
    found = {name.rpartition(":")[0] for name in names} | erased_ids.stems_in_use(agent.pk, stems)
    live = {_IMPORTED + stem for stem in found}
    return [record for record in records if record.external_id not in live]
