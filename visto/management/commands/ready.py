from typing import Any

from django.core.management import CommandError
from django.db import connection

from approvals.models import Heartbeat
from approvals.upkeep import heartbeat
from visto.management.base import VistoCommand


class Command(VistoCommand):
    help = "Exit 1 unless a worker has swept lately. It is /readyz, for a container with no web server."

    def needs_database(self, options: dict[str, Any]) -> bool:
        return False

    def do_run(self, **options: Any) -> None:
        # It must not migrate, since it runs as a health check.
        if Heartbeat._meta.db_table not in connection.introspection.table_names() or not heartbeat.is_alive():
            raise CommandError("No worker has swept lately. Check the worker, beat and Redis.")
        self.stdout.write("ok")
