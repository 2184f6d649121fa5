"""Stored policies. A version never changes; a change is a new version."""

import json
from functools import lru_cache
from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.dispatch import Signal
from django.utils.translation import gettext as _

from audit import log
from audit.actions import Action
from policies import baselines, files
from policies.agent_policy import AgentPolicy
from policies.editing import drafts
from policies.format import fields
from policies.format.syntax import Document
from policies.models import Policy, PolicyVersion
from visto_core import canonical
from visto_core.actors import Actor, Permission, requires

# Sent with `version`, in the transaction that stores it. A receiver that fails undoes the change.
added = Signal()


class Superseded(Exception):
    """Somebody has stored a version since this change was begun."""

    def __init__(self, current: PolicyVersion | None) -> None:
        self.current = current


@requires(Permission.MANAGE)
def apply(
    source: str,
    *,
    by: Actor,
    replacing: int | None = None,
    keep_wording: bool = False,
    team: str | None = None,
    from_files: bool = False,
    baseline: bool | None = None,
) -> tuple[PolicyVersion, bool]:
    """Store `source` unless it means the same as the current version. Say whether it was stored.

    `replacing` is the version that the author started from, 0 for none. With `keep_wording`, a change
    to comments or layout alone is stored too. `team` is for a new policy. One that is marked as
    managed changes only `from_files`. `baseline` stands in for that key of the text.
    """
    source = as_stored(source, baseline)
    parsed = files.parse(source)
    with transaction.atomic():
        locked = Policy.objects.select_for_update(no_key=True)
        policy, is_new = locked.get_or_create(name=parsed.name, defaults={"team_id": team})
        current = policy.current
        if replacing is not None and replacing != (current.number if current else 0):
            raise Superseded(current if by.sees(policy.team_id) else None)
        policy.require_writable_by(by, None if is_new else policy)
        if parsed.baseline:
            baselines.require_room_for(policy)
        is_same = current and current.document == _document(parsed)
        # An archived baseline binds nobody, so applying it again is a change.
        if policy.is_baseline and policy.archived_at:
            is_same = False
        if current and is_same and (current.source == source or not keep_wording):
            return current, False
        if not from_files:
            require_unmanaged(policy)
        try:
            return _add_version(policy, source, parsed, by), True
        except IntegrityError:
            raise ValidationError(_("Somebody has just changed this. Try again.")) from None


def as_stored(source: str, baseline: bool | None = None) -> str:
    """Return the text that `apply` would store. The baseline stays one until it is told otherwise."""
    if baseline is None and is_meant_for_the_baseline(source):
        baseline = True
    return source if baseline is None else drafts.with_baseline(source, baseline)


def is_meant_for_the_baseline(source: str) -> bool:
    """Say whether the text has a baseline's name, and does not itself say whether it is one."""
    written = Document(source).value
    if not isinstance(written, dict) or "baseline" in written:
        return False
    try:
        name = fields.name(written.get("name"))
    except ValueError:
        return False
    return Policy.objects.filter(name=name, is_baseline=True).exists()


@requires(Permission.MANAGE)
@transaction.atomic
def rename(policy: Policy, name: str, *, by: Actor) -> None:
    """The name is part of the text, so this is a new version. Its agents and earlier versions stay."""
    policy = Policy.objects.select_for_update(no_key=True).get(pk=policy.pk)
    policy.require_managed_by(by)
    require_unmanaged(policy)
    try:
        source = drafts.renamed(policy.versions.get(pk=policy.current_id).source, fields.name(name))
        parsed = files.parse(source)
    except ValueError as error:
        raise ValidationError(str(error)) from None
    if parsed.name != policy.name:
        before, policy.name = policy.name, parsed.name
        if policy.is_baseline:
            baselines.require_room_for(policy)
        try:
            _add_version(policy, source, parsed, by, before={"policy": before})
        except IntegrityError:
            raise ValidationError(_("There is already a policy with this name.")) from None


def formerly_named(name: str, reader: Actor) -> list[Policy]:
    """Return the policies that had this name, and are not archived."""
    candidates = PolicyVersion.objects.visible_to(reader).filter(
        policy__archived_at=None, document__contains=canonical.dumps(name)
    )
    return [each.policy for each in candidates if json.loads(each.document)["name"] == name]


def require_unmanaged(policy: Policy) -> None:
    if policy.managed:
        words = _("The policy %(name)s is kept in files. Change it there, and apply them.")
        raise ValidationError(words % {"name": policy.name})


def _add_version(policy: Policy, source: str, parsed: AgentPolicy, by: Actor, **more: Any) -> PolicyVersion:
    number, document = policy.current.number + 1 if policy.current else 1, _document(parsed)
    id = canonical.sha256(f"{number}{document}")[:32]
    while PolicyVersion.objects.filter(pk=id).exists():
        # Of a policy that had this name before it was renamed.
        id = canonical.sha256(id)[:32]
    version = policy.versions.create(id=id, number=number, source=source, document=document, author=str(by))
    policy.current, policy.archived_at = version, None
    if policy.is_baseline or parsed.baseline:
        more["is_baseline"] = parsed.baseline
    policy.is_baseline = parsed.baseline
    policy.save()
    data = {"policy": policy.name, "policy_version": number, "digest": canonical.sha256(document), **more}
    log.record(Action.POLICY_APPLIED, actor=by, row=policy, data=data)
    added.send(PolicyVersion, version=version)
    return version


def _document(policy: AgentPolicy) -> str:
    return canonical.dumps(files.to_document(policy))


@lru_cache(maxsize=256)
def load(version_id: str) -> AgentPolicy:
    return policy_of(PolicyVersion.objects.get(pk=version_id))


def load_all(baseline_id: str | None, version_id: str) -> tuple[AgentPolicy, ...]:
    """Return the policies that judge a call together: the baseline, if there is one, and then its own."""
    if baseline_id is None:
        return (load(version_id),)
    return load(baseline_id), load(version_id)


def baseline() -> AgentPolicy | None:
    version_id = baselines.version_id()
    return load(version_id) if version_id else None


def on_record(baseline_id: str | None, version_id: str) -> dict[str, Any]:
    """Name both versions, for an audit entry."""
    named = {"policy": load(version_id).name, "policy_version": number(version_id)}
    if baseline_id:
        named |= {"baseline": load(baseline_id).name, "baseline_version": number(baseline_id)}
    return named


def policy_of(version: PolicyVersion) -> AgentPolicy:
    return files.from_document(json.loads(version.document))


@lru_cache(maxsize=4096)
def number(version_id: str) -> int:
    return PolicyVersion.objects.values_list("number", flat=True).get(pk=version_id)
