"""Encrypt the secrets that 0.1.0 stored in the clear, if no server has done so since."""

import os

from django.core.management import CommandError
from django.db import migrations, models
from django.db.models.functions import Cast

COLUMNS = {"agents.HttpTool": ["url", "secret"], "notifications.Channel": ["target", "secret"]}


def encrypt(apps, schema_editor):
    is_shared = schema_editor.connection.vendor == "postgresql"
    for table, columns in COLUMNS.items():
        for column in columns:
            rows = apps.get_model(table).objects.annotate(stored=Cast(column, models.TextField()))
            clear = rows.exclude(stored="").exclude(stored__startswith="visto-encrypted-1:")
            for key, secret in list(clear.values_list("pk", "stored")):
                # A key that was generated on this machine may be one that no server has.
                if is_shared and not os.environ.get("VISTO_SECRET_KEY"):
                    raise CommandError(
                        "Stored secrets must now be encrypted. Set VISTO_SECRET_KEY to the servers' key, "
                        "which is otherwise in the file secret-key of their data directory, and migrate again."
                    )
                rows.filter(pk=key).update(**{column: secret})


class Migration(migrations.Migration):
    atomic = False
    dependencies = [
        ("changes", "0001_initial"),
        ("agents", "0008_stored_secrets"),
        ("notifications", "0002_stored_secrets"),
    ]

    operations = [migrations.RunPython(encrypt, migrations.RunPython.noop)]
