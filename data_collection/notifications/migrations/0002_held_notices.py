from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('notifications', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='notification',
            name='pages',
            field=models.BooleanField(blank=True, editable=False, null=True),
        ),
        migrations.CreateModel(
            name='HeldNotice',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('event_id', models.BigIntegerField(db_index=True)),
                ('mute', models.TextField()),
                ('expires', models.BigIntegerField(db_index=True, null=True)),
            ],
            options={
                'default_permissions': (),
                'indexes': [models.Index(fields=['mute', 'event_id'], name='held_by_mute')],
            },
        ),
    ]
