from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('accounts', '0009_member'),
    ]

    operations = [
        migrations.AddField(
            model_name='user',
            name='first_factor_until',
            field=models.DateTimeField(editable=False, null=True),
        ),
    ]
