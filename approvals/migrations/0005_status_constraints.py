import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('agents', '0007_status_constraints'),
        ('approvals', '0004_heartbeat'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AlterModelOptions(
            name='approval',
            options={'verbose_name': 'approval', 'verbose_name_plural': 'approvals'},
        ),
        migrations.AlterField(
            model_name='approval',
            name='call',
            field=models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='approval', to='agents.call'),
        ),
        migrations.AddConstraint(
            model_name='approval',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(('decided_at', None), ('decided_by', None), ('status', 'pending')), models.Q(('decided_at__isnull', False), ('decided_by__isnull', False), ('status__in', ('approved', 'rejected'))), models.Q(('decided_at__isnull', False), ('decided_by', None), ('status__in', ('expired', 'cancelled'))), _connector='OR'), name='approval_fits_its_status'),
        ),
    ]
