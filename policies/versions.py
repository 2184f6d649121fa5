"""Stored policies. A version never changes; a change is a new version."""

import json
from functools import lru_cache

from django.db import transaction

from audit import canonical, log
from policies import files
from policies.agent_policy import AgentPolicy
from policies.models import Policy, PolicyVersion


def apply(source: str, *, by: object) -> tuple[PolicyVersion, bool]:
    """Store `source` unless it means the same as the current version. Say whether it was stored."""
    parsed = files.parse(source)
    document = canonical.dumps(files.to_document(parsed))
    with transaction.atomic():
        policy, _ = Policy.objects.select_for_update(no_key=True).get_or_create(name=parsed.name)
        current = policy.current
        if current and current.document == document:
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
            "policy.applied",
            actor=by,
            data={"policy": policy.name, "policy_version": number, "digest": canonical.sha256(document)},
        )
    return version, True


@lru_cache(maxsize=256)
def load(version_id: str) -> AgentPolicy:
    return files.from_document(json.loads(PolicyVersion.objects.get(pk=version_id).document))
