"""What ends a grant before its time. Each ending is read by `models.with_status`."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.signals import pre_save
from django.dispatch import receiver
from django.utils.translation import gettext as _

from agents.models import Agent
from approvals import lifecycle
from approvals.errors import Conflict
from approvals.grants import reading
from approvals.grants.models import Grant, GrantStatus, PolicyMove, live
from approvals.storage import locks
from audit.actions import Action
from policies.models import Policy
from visto_core import clock
from visto_core.actors import Actor, Permission, requires


@requires(Permission.DECIDE)
@transaction.atomic
def revoke(grant_id: UUID, *, by: Actor) -> Grant:
    """It only ever means more questions, so anybody who decides and sees the grant may."""
    locks.lock_grant(grant_id)
    grant = reading.grants(by).get(pk=grant_id)
    if grant.status == GrantStatus.REVOKED:
        return grant
    if grant.status != GrantStatus.LIVE:
        raise Conflict(_("This grant has already ended."))
    Grant.objects.filter(pk=grant_id).update(revoked_at=clock.now(), revoked_by=by.id)
    data = {"grant": str(grant.pk), "given_by": str(grant.given_by), "used": grant.used}
    lifecycle.record(Action.GRANT_REVOKED, grant.call, by=by, data=data)
    return reading.grants(by).get(pk=grant_id)


def after_a_restore() -> None:
    """Since the backup, any of them may have been used or revoked."""
    _locked(live()).update(restored_at=clock.now())


def lock_for_erasure(run_ids: Collection[UUID]) -> None:
    """Lock the grants that were given in these runs, which end with their erasure."""
    _locked(Grant.objects.filter(call__run__in=run_ids))


def _locked(grants: QuerySet[Grant]) -> QuerySet[Grant]:
    rows = Grant.objects.filter(pk__in=grants.values("pk"))
    # In the gate's order, since one call can lock several.
    list(rows.select_for_update(no_key=True).order_by("created_at", "id").values_list("pk"))
    return rows


@receiver(pre_save, sender=Agent)
def _note_a_move(instance: Agent, update_fields: Collection[str] | None, **kwargs: Any) -> None:
    """`agents` is a layer below, so this listens. It locks no grant, as the audit chain may be locked."""
    if instance.pk is None or (
        update_fields is not None and {"policy", "policy_id"}.isdisjoint(update_fields)
    ):
        return
    if Agent.objects.filter(pk=instance.pk).exclude(policy=instance.policy_id).exists():
        PolicyMove.objects.update_or_create(agent_id=instance.pk, defaults={"at": clock.now()})


@receiver(pre_save, sender=Policy)
def _note_another_baseline(instance: Policy, update_fields: Collection[str] | None, **kwargs: Any) -> None:
    """Keep the grants that a baseline ends from coming back when it is archived, or brought back."""
    if not instance.is_baseline or (update_fields is not None and "archived_at" not in update_fields):
        return
    for agent_id in sorted(set(live().values_list("agent", flat=True))):
        PolicyMove.objects.update_or_create(agent_id=agent_id, defaults={"at": clock.now()})
