"""The way to PostgreSQL past a pooler, for what needs a session of its own."""

from django.conf import settings
from django.db import connection

from visto_core.postgres.base import DatabaseWrapper


def connect() -> DatabaseWrapper:
    """The caller closes it. Unless VISTO_DIRECT_DATABASE_URL is set, it is as direct as any other."""
    database = DatabaseWrapper({**connection.settings_dict, **settings.DIRECT_DATABASE})
    database.ensure_connection()
    return database
