from django.db import migrations, models

from visto_core.migrating import batches



def copy_to_calls(apps, schema_editor):
    calls = apps.get_model("agents", "Call").objects
    rows = apps.get_model("gateway", "Delivery").objects.exclude(destination="", session="")
    for batch in batches(rows):
        for row in batch:
            calls.filter(pk=row.pk, destination="").update(destination=row.destination, session=row.session)


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("agents", "0026_sending"), ("gateway", "0004_only_deliveries")]

    operations = [migrations.RunPython(copy_to_calls)]
