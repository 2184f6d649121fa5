from typing import Any

from django.conf import settings
from django.core.management import CommandParser

from visto.management.base import VistoCommand
from visto.serving import server


class Command(VistoCommand):
    help = "Migrate and serve. With no REDIS_URL this is one process, with the Celery worker and beat inside."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument(
            "--workers", type=int, default=1, help="web processes; more than 1 needs REDIS_URL"
        )
        parser.add_argument("--no-migrate", action="store_true")
        parser.add_argument("--no-beat", action="store_true", help="`celery -A visto beat` runs elsewhere")

    def needs_database(self, options: dict[str, Any]) -> bool:
        return not options["no_migrate"]

    def do_run(self, host: str, port: int, workers: int, no_beat: bool, **options: Any) -> None:
        with server.claimed(host, port, workers):
            self.greet()
            self.stdout.flush()
            server.serve(host, port, workers=workers, with_beat=not no_beat)

    def greet(self) -> None:
        self.stdout.write(f"Visto is at {settings.PUBLIC_URL}, with its data in {settings.DATA_DIR}")
