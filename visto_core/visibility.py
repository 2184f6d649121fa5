"""Who may see a row. Each model states it, and `objects.visible_to(actor)` applies it."""

from typing import Any, ClassVar, Self, TypeVar

from django.db import models

from visto_core.actors import Actor, Permission

M = TypeVar("M", bound=models.Model)


class VisibleRows(models.QuerySet[M]):
    def visible_to(self, actor: Actor) -> Self:
        model: Any = self.model
        if not model.may_be_seen_by(actor):
            return self.none()
        return self.filter(**{model.owner: actor.id}) if actor.is_agent else self.all()


class Visible(models.Model):
    # What a person needs, to see these rows. With None, nobody sees them.
    seen_with: ClassVar[Permission | None] = Permission.MANAGE
    # The path to the agent that sees a row as its own. With none, no agent sees any.
    owner: ClassVar[str] = ""

    objects = VisibleRows.as_manager()

    class Meta:
        abstract = True

    @classmethod
    def may_be_seen_by(cls, actor: Actor) -> bool:
        return bool(cls.owner) if actor.is_agent else cls.seen_with in actor.permissions

    def is_visible_to(self, actor: Actor) -> bool:
        """`visible_to`, for a row that has been read and that names its agent itself."""
        return self.may_be_seen_by(actor) and (
            not actor.is_agent or self.serializable_value(self.owner) == actor.id
        )
