"""Stored policies. A version never changes; a change is a new version."""

import json
from functools import lru_cache

from django.db import transaction

from audit import log
from audit.actions import Action
from policies import files
from policies.agent_policy import AgentPolicy
from policies.models import Policy, PolicyVersion
from visto_core import canonical
from visto_core.actors import Actor, Permission, requires


class Superseded(Exception):
    """Somebody has stored a version since this change was begun."""

    def __init__(self, current: PolicyVersion | None) -> None:
        self.current = current


@requires(Permission.MANAGE)
def apply(
    source: str, *, by: Actor, replacing: int | None = None, keep_wording: bool = False
) -> tuple[PolicyVersion, bool]:
    """Store `source` unless it means the same as the current version. Say whether it was stored.

    `replacing` is the version that the author started from, 0 for none. With `keep_wording`, a change
    to comments or layout alone is stored too.
    """
    parsed = files.parse(source)
    document = canonical.dumps(files.to_document(parsed))
    with transaction.atomic():
        policy, _ = Policy.objects.select_for_update(no_key=True).get_or_create(name=parsed.name)
        current = policy.current
        if replacing is not None and replacing != (current.number if current else 0):
            raise Superseded(current)
        if current and current.document == document and (current.source == source or not keep_wording):
            return current, False
        number = current.number + 1 if current else 1
        version = policy.current = policy.versions.create(
            id=canonical.sha256(f"{number}{document}")[:32],
            number=number,
            source=source,
            document=document,
            author=str(by),
        )
        policy.save()
        log.record(
            Action.POLICY_APPLIED,
            actor=by,
            data={"policy": policy.name, "policy_version": number, "digest": canonical.sha256(document)},
        )
    return version, True


@lru_cache(maxsize=256)
def load(version_id: str) -> AgentPolicy:
    return files.from_document(json.loads(PolicyVersion.objects.get(pk=version_id).document))


@lru_cache(maxsize=4096)
def number(version_id: str) -> int:
    return PolicyVersion.objects.values_list("number", flat=True).get(pk=version_id)
