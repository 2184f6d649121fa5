"""What an agent has used across its live runs. Callers hold the agent's lock."""

from datetime import timedelta
from decimal import Decimal

from django.db.models import Sum
from django.utils import timezone

from agents.models import Agent, Call, CallStatus, Spend
from policies.money import ZERO


def calls_last_minute(agent: Agent) -> int:
    """Refused calls are left out, or an agent that retries would never get through again."""
    recent = Call.objects.filter(live_agent=agent, created_at__gt=timezone.now() - timedelta(minutes=1))
    return recent.exclude(status=CallStatus.DENIED).count()


def cost_today(agent: Agent) -> Decimal:
    """Spent or reserved by today's calls and model requests. Summed once a minute, and kept up by `add`."""
    now = timezone.localtime(timezone=timezone.get_default_timezone())
    key = _key(agent)
    # Only at the first look in a transaction: by a later one, the total includes rows that are not yet saved.
    if agent.spend_key != key and not agent.spend_is_fresh:
        midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
        totals = [
            rows.filter(created_at__gte=midnight).aggregate(total=Sum("cost_usd", default=ZERO))["total"]
            for rows in (Call.objects.filter(live_agent=agent), Spend.objects.filter(agent=agent))
        ]
        agent.spend_key, agent.spend_usd = key, sum(totals)
        agent.save(update_fields=["spend_key", "spend_usd"])
    agent.spend_is_fresh = True
    return agent.spend_usd


def add(agent: Agent, amount: Decimal) -> None:
    """Count a change in today's cost, before its row is saved."""
    if amount:
        agent.spend_usd = cost_today(agent) + amount
        agent.save(update_fields=["spend_usd"])


def counts_today(call: Call) -> bool:
    zone = timezone.get_default_timezone()
    return timezone.localdate(call.created_at, zone) == timezone.localdate(timezone=zone)


def _key(agent: Agent) -> str:
    # The sum is not kept up under a policy without the limit, so another version starts afresh.
    return f"{agent.policy.current_id} {int(timezone.now().timestamp()) // 60}"
