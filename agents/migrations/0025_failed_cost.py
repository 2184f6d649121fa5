from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("agents", "0024_baseline")]

    operations = [
        migrations.AddField(
            "call", "failed_cost_usd", models.DecimalField(decimal_places=9, max_digits=24, null=True)
        ),
    ]
