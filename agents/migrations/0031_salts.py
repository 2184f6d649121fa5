from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("agents", "0030_recipes_of_sentences")]

    operations = [
        migrations.AddField("call", "salt", models.CharField(blank=True, db_default="", default="", max_length=64)),
    ]
