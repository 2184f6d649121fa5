import django.core.validators
import visto_core.outbound.webhooks
import visto_core.stored_secrets
from django.db import migrations


class Migration(migrations.Migration):

    dependencies = [
        ('agents', '0007_status_constraints'),
    ]

    operations = [
        migrations.AlterField(
            model_name='httptool',
            name='secret',
            field=visto_core.stored_secrets.SecretField(default=visto_core.outbound.webhooks.new_secret),
        ),
        migrations.AlterField(
            model_name='httptool',
            name='url',
            field=visto_core.stored_secrets.SecretField(max_length=500, validators=[django.core.validators.RegexValidator('\\Ahttps?://[^\\s/@]+(/\\S*)?\\Z', 'Give a URL that starts with https:// or http://.')], verbose_name='URL'),
        ),
    ]
