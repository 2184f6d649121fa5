"""Sessions that Visto already has, because its hook recorded them as they happened."""

from django.db.models import Q

from agents import erased_ids
from agents.evaluation.records import RunRecord
from agents.models import Agent, Origin
from agents.recorded.source import session_id

_RUNTIME = "claude-code"
_IMPORTED = session_id(_RUNTIME, "")


def others(agent: Agent, records: list[RunRecord]) -> list[RunRecord]:
    """Return those of the records that the agent has no live run of."""
    wanted, by_stem = Q(), {}
    for record in records:
        if record.external_id.startswith(_IMPORTED):
            # The hook names a run after its session, with a random ending.
            stem = f"{_RUNTIME}:{record.external_id.removeprefix(_IMPORTED)}"
            wanted |= Q(external_id__startswith=f"{stem}:")
            by_stem[stem] = record.external_id
    if not wanted:
        return records
    names = agent.runs.filter(wanted, origin=Origin.LIVE).values_list("external_id", flat=True)
    live = {session_id(_RUNTIME, name.partition(":")[2].rpartition(":")[0]) for name in names}
    live |= {by_stem[stem] for stem in erased_ids.stems_in_use(agent.pk, by_stem)}
    return [record for record in records if record.external_id not in live]
