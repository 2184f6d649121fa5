from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('agents', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='call',
            name='hallucinated',
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name='run',
            name='erased_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='run',
            name='expected_json',
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name='run',
            name='task',
            field=models.CharField(blank=True, max_length=128),
        ),
    ]
