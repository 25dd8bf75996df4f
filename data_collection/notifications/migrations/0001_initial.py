import django.db.models.deletion
import telemetry.models.durations
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('data_collection', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Mute',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('device', models.CharField(blank=True, help_text='Empty: every device.', max_length=500)),
                ('until', models.DateTimeField(db_index=True, help_text='In UTC.')),
                ('reason', models.CharField(blank=True, max_length=200)),
                ('trigger', models.ForeignKey(blank=True, help_text='Empty: every trigger.', null=True, on_delete=django.db.models.deletion.CASCADE, related_name='mutes', to='data_collection.trigger')),
            ],
            options={
                'ordering': ['-until'],
            },
        ),
        migrations.CreateModel(
            name='Notification',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(help_text='Such as Night shift.', max_length=200, unique=True)),
                ('service_url', models.CharField(help_text='An apprise URL, such as ntfys://ntfy.example.org/alarms. It is never shown again. ${TIDEGATE_SECRET_NAME} takes all or part of it from the environment.', max_length=2000, verbose_name='service URL')),
                ('service', models.CharField(blank=True, editable=False, max_length=100)),
                ('is_active', models.BooleanField(default=True)),
                ('on_fire', models.BooleanField(default=True, help_text='Send when an event fires.')),
                ('on_end', models.BooleanField(default=True, help_text='Send when an event ends.')),
                ('level', models.CharField(blank=True, choices=[('info', 'info and above'), ('warning', 'warning and above'), ('error', 'error and above'), ('critical', 'critical')], help_text='Events whose type has this level, or a higher one.', max_length=10)),
                ('title', models.TextField(blank=True, default='{event}: {state}')),
                ('body', models.TextField(blank=True, default='{time}, {level}\n{values}\n{link}', help_text='Both may use {event}, {state}, {event_type}, {level}, {trigger}, {trigger_name}, {device}, {time}, {start}, {fired}, {end}, {duration}, {values}, {metadata}, {id}, {link}, and one value, as in {values.volts:.1f} or {metadata.where}.')),
                ('timezone', models.CharField(blank=True, default='UTC', help_text='For the times in the text, such as Europe/Oslo.', max_length=64)),
                ('group_for', telemetry.models.durations.DurationTextField(blank=True, default='1m', help_text='After 3 messages in quick succession, events gather this long into one.', max_length=50)),
                ('pace', models.JSONField(blank=True, default=dict, editable=False)),
                ('event_types', models.ManyToManyField(blank=True, help_text='Events of these types, whatever their level. With no level and no type: every event.', related_name='notifications', to='data_collection.eventtype')),
            ],
            options={
                'ordering': ['name'],
            },
        ),
    ]
