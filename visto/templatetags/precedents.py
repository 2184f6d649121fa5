"""On the review page: what became of earlier calls like this one."""

from decimal import Decimal
from typing import Any
from uuid import UUID

from django import template
from django.template import Context

from approvals.review import precedents as service
from visto.accounts.access import actor

register = template.Library()


@register.inclusion_tag("visto/review/parts/precedents.html", takes_context=True)
def precedents(context: Context, approval_id: UUID) -> dict[str, Any]:
    return {"found": service.of(actor(context["request"]), approval_id)}


@register.filter
def amount(number: float) -> str:
    """With a point, as the call's own arguments are shown, and without a sum's stray digits."""
    return f"{number:.15g}" if abs(number) >= 1e15 else f"{Decimal(f'{number:.15g}'):f}"
