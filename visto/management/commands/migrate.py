from typing import Any

from django.core.management.commands import migrate

from visto_core.postgres import deadlines


class Command(migrate.Command):
    """Django's own, with all the time that a large table takes."""

    def handle(self, *args: Any, **options: Any) -> None:
        with deadlines.using(deadlines.Deadlines()):
            super().handle(*args, **options)
