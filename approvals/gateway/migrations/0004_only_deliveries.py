from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("gateway", "0003_undelivered_calls")]
    safe_because = {"ban-drop-table": "Migration 0003 has moved their rows."}

    operations = [migrations.DeleteModel(name="CurrentRun"), migrations.DeleteModel(name="Undelivered")]
