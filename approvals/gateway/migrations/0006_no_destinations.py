from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("gateway", "0005_destinations")]
    safe_because = {"ban-drop-column": "Migration 0005 has copied them to the calls."}

    operations = [
        migrations.RemoveField("delivery", "destination"),
        migrations.RemoveField("delivery", "session"),
    ]
