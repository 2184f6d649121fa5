import visto_core.stored_secrets
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('notifications', '0001_initial'),
    ]

    operations = [
        migrations.AlterField(
            model_name='channel',
            name='secret',
            field=visto_core.stored_secrets.SecretField(blank=True),
        ),
        migrations.AlterField(
            model_name='channel',
            name='target',
            field=visto_core.stored_secrets.SecretField(blank=True),
        ),
        migrations.AlterField(
            model_name='delivery',
            name='last_error',
            field=models.TextField(blank=True),
        ),
        migrations.AlterField(
            model_name='delivery',
            name='status',
            field=models.CharField(choices=[('pending', 'Pending'), ('sent', 'Sent'), ('partly_sent', 'Sent to some'), ('filed', 'Written to a file'), ('not_mailed', 'Not mailed'), ('failed', 'Failed'), ('dropped', 'No longer needed')], default='pending', max_length=16),
        ),
    ]
