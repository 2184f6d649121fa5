"""What an agent has used across its live runs. Callers hold the agent's lock."""

from datetime import timedelta
from decimal import Decimal

from django.db.models import Sum
from django.utils import timezone

from agents.models import Agent, Call, CallStatus
from policies.money import ZERO


def calls_last_minute(agent: Agent) -> int:
    """Refused calls are left out, or an agent that retries would never get through again."""
    recent = Call.objects.filter(live_agent=agent, created_at__gt=timezone.now() - timedelta(minutes=1))
    return recent.exclude(status=CallStatus.DENIED).count()


def cost_today(agent: Agent) -> Decimal:
    """Spent or reserved by the calls asked for today. Summed once a minute, and kept up by `add`."""
    now = timezone.localtime(timezone=timezone.get_default_timezone())
    key = _key(agent)
    if agent.spend_key != key:
        today = Call.objects.filter(
            live_agent=agent, created_at__gte=now.replace(hour=0, minute=0, second=0, microsecond=0)
        )
        agent.spend_key, agent.spend_usd = key, today.aggregate(total=Sum("cost_usd", default=ZERO))["total"]
        agent.save(update_fields=["spend_key", "spend_usd"])
    return agent.spend_usd


def add(call: Call, amount: Decimal) -> None:
    """Count a change in the call's cost, before the call is saved."""
    if amount and counts_today(call):
        agent = call.run.agent
        agent.spend_usd = cost_today(agent) + amount
        agent.save(update_fields=["spend_usd"])


def counts_today(call: Call) -> bool:
    zone = timezone.get_default_timezone()
    return timezone.localdate(call.created_at, zone) == timezone.localdate(timezone=zone)


def _key(agent: Agent) -> str:
    # The sum is not kept up under a policy without the limit, so another version starts afresh.
    return f"{agent.policy.current_id} {int(timezone.now().timestamp()) // 60}"
