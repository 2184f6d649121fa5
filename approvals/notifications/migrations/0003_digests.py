from django.db import migrations, models

import visto_core.clock


class Migration(migrations.Migration):
    dependencies = [("notifications", "0002_stored_secrets")]

    operations = [
        migrations.AddField("delivery", "is_digest", models.BooleanField(default=False)),
        migrations.AlterField(
            "delivery", "created_at", models.DateTimeField(db_index=True, default=visto_core.clock.now)
        ),
        migrations.AlterField("delivery", "not_before", models.DateTimeField(default=visto_core.clock.now)),
        migrations.AddIndex("delivery", models.Index(fields=["channel", "created_at"], name="delivery_by_channel")),
    ]
