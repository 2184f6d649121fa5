from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("agents", "0018_more_masked_values")]

    operations = [
        migrations.AddField(
            "call", "asked_cost_usd", models.DecimalField(decimal_places=9, max_digits=24, null=True)
        ),
        migrations.AddField("call", "asked_tokens", models.BigIntegerField(null=True)),
    ]
