from django.db import migrations, models

from visto_core.migrating import AddConstraintOnline


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("policies", "0004_baseline")]

    operations = [
        AddConstraintOnline(
            "policy",
            models.UniqueConstraint(
                condition=models.Q(archived_at=None, is_baseline=True),
                fields=("is_baseline",),
                name="one_baseline",
            ),
        ),
    ]
