from django.db import migrations, models

ASKING = [("relay", "Relay"), ("page", "Page"), ("prompt", "Prompt"), ("never", "Never")]


class Migration(migrations.Migration):
    dependencies = [("approvals", "0009_stale_at")]

    operations = [
        migrations.AddField(
            "approval",
            "asking",
            models.CharField(choices=ASKING, db_default="page", default="page", max_length=8),
        ),
        migrations.AddField("approval", "confirmed", models.BooleanField(null=True)),
        migrations.AddField("approval", "only_requester", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("approval", "operators_done", models.BooleanField(db_default=False, default=False)),
    ]
