from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('agents', '0003_model_agents'),
        ('policies', '0001_initial'),
    ]

    operations = [
        migrations.AddIndex(
            model_name='call',
            index=models.Index(condition=models.Q(('status', 'unknown')), fields=['created_at'], name='call_unknown'),
        ),
    ]
