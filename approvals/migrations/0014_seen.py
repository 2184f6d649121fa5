from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('approvals', '0013_facts'),
    ]

    operations = [
        migrations.AddField(
            model_name='vote',
            name='trusted',
            field=models.JSONField(db_default={}, default=dict),
        ),
    ]
