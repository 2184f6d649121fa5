"""The entry for a part of the set-up that was saved."""

from collections.abc import Mapping, Sequence
from typing import Any

from audit import log
from audit.actions import Action
from visto_core.actors import Actor
from visto_core.visibility import Visible


def record(
    action: Action,
    now: Mapping[str, Any],
    before: Mapping[str, Any] | None,
    *,
    by: Actor,
    row: Visible,
    about: log.Subject = log.Subject(),  # noqa: B008, RUF100
    replaced: Sequence[str] = (),
) -> None:
    """Write what the row is and was, and nothing if it is as it was. A new row has no `before`.

    Dual control goes by entries, so `now` and `replaced` must cover all that can be changed.
    """
    if now == before and not replaced:
        return
    data = dict(now)
    if before is not None:
        data["before"] = dict(before)
    if replaced:
        data["replaced"] = list(replaced)
    log.record(action, actor=by, about=about, row=row, data=data)


def replaced(row: Visible, before: Visible | None, *secrets: str) -> list[str]:
    """Name those of these fields that have a new value, which the log must not hold."""
    if before is None:
        return []
    return [name for name in secrets if getattr(row, name) != getattr(before, name)]
