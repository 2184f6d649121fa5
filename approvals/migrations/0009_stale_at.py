from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("approvals", "0008_grants")]

    operations = [migrations.AddField("approval", "stale_at", models.DateTimeField(null=True))]
