"""Index each stored call by the one spelling of its values too. Its old rows do no harm, and stay."""

import json

from django.db import migrations

from agents.argument_index import keys, keys_of
from visto_core.migrating import batches


def index_again(apps, schema_editor):
    ArgumentKey = apps.get_model("agents", "ArgumentKey")
    calls = apps.get_model("agents", "Call").objects.filter(live_agent__isnull=False, run__erased_at=None)
    for batch in batches(calls.exclude(status="denied"), size=200):
        rows = []
        for call, run, tool, agent, text in batch.values_list("pk", "run", "tool", "live_agent", "arguments_json"):
            arguments = json.loads(text)
            for key in set(keys_of(agent, arguments)) - set(keys(agent, arguments)):
                rows.append(ArgumentKey(key=key, run_id=run, tool=tool.lower(), call_id=call))
        ArgumentKey.objects.bulk_create(rows, ignore_conflicts=True)


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("agents", "0019_asked_costs")]

    operations = [migrations.RunPython(index_again, migrations.RunPython.noop)]
