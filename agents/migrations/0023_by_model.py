from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("agents", "0022_seen")]

    operations = [
        migrations.AddField("call", "by_model", models.BooleanField(db_default=False, default=False)),
    ]
