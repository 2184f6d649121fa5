import django.db.models.functions.text
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('agents', '0004_operations'),
        ('policies', '0001_initial'),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name='call',
            name='call_by_agent',
        ),
        migrations.RemoveIndex(
            model_name='call',
            name='call_by_tool',
        ),
        migrations.AddIndex(
            model_name='call',
            index=models.Index(condition=models.Q(('live_agent__isnull', False)), fields=['live_agent', 'created_at'], name='call_by_agent'),
        ),
        migrations.AddIndex(
            model_name='call',
            index=models.Index(models.F('live_agent'), django.db.models.functions.text.Lower('tool'), models.F('status'), models.F('finished_at'), condition=models.Q(('live_agent__isnull', False)), name='call_by_tool'),
        ),
    ]
