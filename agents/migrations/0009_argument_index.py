import json

from django.db import migrations, models

import visto_core.clock
from agents.argument_index import keys


def index_stored_calls(apps, schema_editor):
    calls = apps.get_model("agents", "Call").objects.filter(live_agent__isnull=False, run__erased_at=None)
    calls = rest = calls.exclude(status="denied").order_by("pk")
    columns = ("pk", "run", "tool", "live_agent", "arguments_json")
    while batch := list(rest.values_list(*columns)[:200]):
        rows = [
            (key, run.hex, tool.lower(), call.hex)
            for call, run, tool, agent, arguments in batch
            for key in keys(agent, json.loads(arguments))
        ]
        with schema_editor.connection.cursor() as cursor:
            cursor.executemany(
                'INSERT INTO agents_argumentkey ("key", run_id, tool, call_id) VALUES (%s, %s, %s, %s)', rows
            )
        rest = calls.filter(pk__gt=batch[-1][0])


class Migration(migrations.Migration):
    dependencies = [("agents", "0008_stored_secrets")]

    operations = [
        migrations.AddField("run", "version", models.BigIntegerField(default=0)),
        migrations.AddIndex(
            "call", models.Index(condition=models.Q(status="pending"), fields=["live_agent"], name="call_pending")
        ),
        migrations.CreateModel(
            name="ArgumentKey",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "key", "run", "tool", "call", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("key", models.BigIntegerField()),
                (
                    "run",
                    models.ForeignKey(
                        "agents.run", models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False
                    ),
                ),
                ("tool", models.CharField(max_length=128)),
                ("call", models.ForeignKey("agents.call", models.CASCADE, related_name="+", db_constraint=False)),
            ],
            options={"abstract": False},
        ),
        migrations.RunPython(index_stored_calls, migrations.RunPython.noop),
        # Defaults are not in the database, and SQLite would copy each table for them.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    "call", "created_at", models.DateTimeField(default=visto_core.clock.now, verbose_name="asked")
                ),
                migrations.AlterField("run", "active_at", models.DateTimeField(default=visto_core.clock.now)),
                migrations.AlterField(
                    "run",
                    "created_at",
                    models.DateTimeField(db_index=True, default=visto_core.clock.now, verbose_name="started"),
                ),
            ]
        ),
    ]
