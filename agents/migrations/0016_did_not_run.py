from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("agents", "0015_sources_and_totals")]

    operations = [
        migrations.AddField("call", "did_not_run", models.BooleanField(db_default=False, default=False)),
    ]
