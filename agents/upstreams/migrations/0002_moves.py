from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('upstreams', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='upstream',
            name='has_listed',
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name='upstream',
            name='moves',
            field=models.IntegerField(db_default=0, default=0, editable=False),
        ),
        migrations.AlterField(
            model_name='upstreamtool',
            name='accepted_json',
            field=models.TextField(blank=True),
        ),
    ]
