"""Keep the calls whose clients had not had their answers, so that a retry is still known for one."""

import json

from django.db import migrations

from visto_core import canonical
from visto_core.migrating import batches


def key_of(call, arguments_json):
    arguments = canonical.with_whole_numbers(json.loads(arguments_json))
    return canonical.sha256(canonical.dumps([call.run.agent_id, call.tool, arguments]))


def move(apps, schema_editor):
    calls = apps.get_model("agents", "Call").objects.select_related("run")
    current_runs = apps.get_model("gateway", "CurrentRun").objects
    deliveries = apps.get_model("gateway", "Delivery").objects
    for batch in batches(apps.get_model("gateway", "Undelivered").objects.all(), 100):
        for row in batch:
            call = calls.filter(run=row.run_id, tool_call_id=row.tool_call_id).first()
            if call is None or deliveries.filter(pk=call.pk).exists():
                continue
            asked_key = key_of(call, call.asked_json or call.arguments_json)
            caller = current_runs.filter(run=row.run_id).values_list("caller", flat=True).first() or ""
            # 100 and 100.0 were two calls. The second is still a twin of whatever repeats it.
            if deliveries.filter(caller=caller, asked_key=asked_key).exists():
                caller = ""
            deliveries.create(
                call=call,
                run=call.run,
                asked_key=asked_key,
                edited_key=key_of(call, call.arguments_json) if call.asked_json else "",
                caller=caller,
                destination=row.destination,
                seen_at=call.created_at,
                answer=row.answer,
                created_at=call.created_at,
            )


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("gateway", "0002_deliveries")]

    operations = [migrations.RunPython(move, migrations.RunPython.noop)]
