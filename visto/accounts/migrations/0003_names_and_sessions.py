from django.db import migrations, models


def key_the_names(apps, schema_editor):
    people, taken = apps.get_model('accounts', 'User').objects, set()
    for pk, name in people.order_by('pk').values_list('pk', 'username'):
        if name.casefold() not in taken:
            taken.add(name.casefold())
            people.filter(pk=pk).update(name_key=name.casefold())


class Migration(migrations.Migration):

    dependencies = [
        ('accounts', '0002_identity'),
    ]

    operations = [
        migrations.AlterModelManagers(
            name='user',
            managers=[
            ],
        ),
        migrations.AddField(
            model_name='user',
            name='name_key',
            field=models.TextField(editable=False, null=True, unique=True),
        ),
        migrations.AddField(
            model_name='user',
            name='session_epoch',
            field=models.PositiveIntegerField(default=0, editable=False),
        ),
        migrations.RunPython(key_the_names, migrations.RunPython.noop),
    ]
