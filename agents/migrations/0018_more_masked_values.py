"""Have the runs whose redacted values were cut off at 200 read again for the rest."""

from django.db import migrations
from django.db.models import Count

from visto_core.migrating import batches


def forget(apps, schema_editor):
    runs, values = apps.get_model("agents", "Run").objects, apps.get_model("agents", "MaskedValue").objects
    for some in batches(runs.filter(values_learnt=True)):
        counted = values.filter(run__in=some).values("run").annotate(kept=Count("pk"))
        full = [each["run"] for each in counted.filter(kept__gte=200)]
        runs.filter(pk__in=full).update(values_learnt=False, is_indexed=False)


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("agents", "0017_calls_that_did_not_run")]

    operations = [migrations.RunPython(forget, migrations.RunPython.noop)]
