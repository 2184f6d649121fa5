"""Messages from one web process to another, for the few that cannot be answered where they arrive."""

import json
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from approvals.gateway.models import Letter
from visto_core import canonical, clock

_KEPT_FOR = timedelta(minutes=20)


def post(address: str, message: dict[str, Any]) -> None:
    letter = Letter(address=canonical.sha256(address), message=json.dumps(message))
    Letter.objects.bulk_create([letter], ignore_conflicts=True)


def collect(addresses: Iterable[str]) -> dict[str, dict[str, Any]]:
    wanted = {canonical.sha256(address): address for address in addresses}
    found = {each.address: str(each.message) for each in Letter.objects.filter(pk__in=wanted)}
    if found:
        Letter.objects.filter(pk__in=found).delete()
    return {wanted[key]: json.loads(text) for key, text in found.items() if text}


def has_come(addresses: Iterable[str]) -> set[str]:
    """Return those of the addresses that have a message, and leave the messages."""
    wanted = {canonical.sha256(address): address for address in addresses}
    return {wanted[key] for key in Letter.objects.filter(pk__in=wanted).values_list("pk", flat=True)}


def forget_the_old() -> None:
    old = Letter.objects.filter(created_at__lte=clock.now() - _KEPT_FOR)
    if keys := list(old.values_list("pk", flat=True)[:500]):
        Letter.objects.filter(pk__in=keys).delete()
