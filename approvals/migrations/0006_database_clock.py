from django.db import migrations, models

import visto_core.clock


class Migration(migrations.Migration):
    dependencies = [("approvals", "0005_status_constraints")]

    operations = [
        # Defaults are not in the database, and SQLite would copy the table for this one.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    "approval",
                    "created_at",
                    models.DateTimeField(db_index=True, default=visto_core.clock.now, verbose_name="asked"),
                )
            ]
        )
    ]
