"""What an agent's live calls add up to, for `total`. Only those in the rule's window are read."""

import json
from decimal import Decimal
from typing import Any

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Sum, When

from agents import batches
from agents.history import argument_index, erased_calls
from agents.history.argument_index import Wanted
from agents.models import NOT_STARTED, UNREPORTED, ArgumentKey, Call, CallStatus
from policies.engine import budgets
from policies.engine.history import add_up, has_values, share
from policies.engine.patterns import ToolSet
from visto_core import sql

_BATCH = 500
_IS_SEALED = Q(digest__startswith=erased_calls.SEALED)
_NEXT_TOOL = (
    "(SELECT lower(tool) FROM agents_call WHERE live_agent_id = %(agent)s {} ORDER BY lower(tool) LIMIT 1)"
)
# From each name straight to the next in the index. DISTINCT would read every call.
_TOOLS = f"""SELECT name FROM (
    WITH RECURSIVE used (name) AS (
        SELECT {_NEXT_TOOL.format("")} UNION ALL
        SELECT {_NEXT_TOOL.format("AND lower(tool) > used.name")} FROM used WHERE name IS NOT NULL
    ) SELECT name FROM used
) names WHERE name IS NOT NULL"""


def of_others(call: Call, wanted: Wanted, of: str | None) -> Decimal:
    """Of every call but this one. The caller holds the agent's lock, so none is added meanwhile."""
    agent = call.run.agent_id
    calls = Call.objects.filter(live_agent=agent, tool__lower__in=_names(agent, wanted.tools))
    calls = calls.exclude(pk=call.pk).filter(*_may_have(agent, wanted)).order_by()
    done = calls.filter(
        Q(finished_at__gte=wanted.since) if wanted.since else Q(), status=CallStatus.SUCCEEDED
    )
    under_way = calls.filter(status__in=[*NOT_STARTED, *UNREPORTED])
    if of is None and not wanted.values:
        return Decimal(_together(done, under_way, "pk").count())
    size = Sum(batches.Bytes("arguments_json") + budgets.A_ROW, default=0)
    in_all = sum(part.aggregate(size=size)["size"] for part in (done, under_way))
    budgets.check_history(in_all, "An admin must shorten the rule's `within`")
    shares, sealed = [], []
    for sealed_id, text in _together(done, under_way, Case(When(_IS_SEALED, "pk")), "arguments_json"):
        if sealed_id:
            sealed.append(sealed_id)
        elif has_values(arguments := json.loads(text), wanted.values.items()):
            shares.append(share(arguments, of))
    for start in range(0, len(sealed), _BATCH):
        shares += erased_calls.shares(agent, sealed[start : start + _BATCH], wanted.values, of)
    return add_up(shares)


def _together(done: QuerySet[Call], under_way: QuerySet[Call], *columns: Any) -> QuerySet[Any]:
    """One statement, since a result takes no lock, and a call that ends meanwhile must count once."""
    return done.values_list(*columns).union(under_way.values_list(*columns), all=True)


def _names(agent: int, tools: ToolSet) -> list[str]:
    used = [name for (name,) in sql.rows(_TOOLS, agent=agent)] if tools.wildcards else []
    return sorted({*tools.names, *tools.among(used)})


def _may_have(agent: int, wanted: Wanted) -> list[Q]:
    """These only spare reading. An erased call is no longer in the index."""
    its_keys = ArgumentKey.objects.filter(
        run=OuterRef("run"), tool=OuterRef("tool__lower"), call=OuterRef("pk")
    )
    return [
        Q(Exists(its_keys.filter(key__in=argument_index.keys_for(agent, name, value)))) | _IS_SEALED
        for name, value in wanted.values.items()
    ]
