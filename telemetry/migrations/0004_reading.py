from typing import Any

from django.db import migrations, models


def mark_guesses(apps: Any, schema_editor: Any) -> None:
    """0.1.0 stored "none" and "UTC" by itself, so neither shows that a user chose it."""
    topics = apps.get_model('telemetry', 'Topic').objects
    topics.filter(timezone='UTC').update(timezone='')
    for topic in topics.all():
        if guessed := [name for name in ('device_field', 'time_field') if getattr(topic, name) == 'none']:
            topics.filter(pk=topic.pk).update(unconfirmed=guessed)


class Migration(migrations.Migration):

    dependencies = [
        ('telemetry', '0003_topic_is_learned'),
    ]

    operations = [
        migrations.AddField(
            model_name='topic',
            name='corrected',
            field=models.BigIntegerField(default=0, editable=False, verbose_name='time corrected'),
        ),
        migrations.AddField(
            model_name='topic',
            name='doubts',
            field=models.JSONField(blank=True, default=dict, editable=False),
        ),
        migrations.AddField(
            model_name='topic',
            name='each',
            field=models.CharField(blank=True, help_text='For a message that holds many: the field with their list, or "*" if its keys are devices.', max_length=200),
        ),
        migrations.AddField(
            model_name='topic',
            name='examples',
            field=models.JSONField(blank=True, default=dict, editable=False),
        ),
        migrations.AddField(
            model_name='topic',
            name='time_unit',
            field=models.CharField(blank=True, choices=[('s', 's'), ('ms', 'ms'), ('us', 'us'), ('ns', 'ns')], help_text='Only for a clock that counts from boot.', max_length=2),
        ),
        migrations.AddField(
            model_name='topic',
            name='unconfirmed',
            field=models.JSONField(blank=True, default=list, editable=False),
        ),
        migrations.AddField(
            model_name='topic',
            name='untimed',
            field=models.BigIntegerField(default=0, editable=False, verbose_name='no readable time'),
        ),
        migrations.AlterField(
            model_name='topic',
            name='device_field',
            field=models.CharField(blank=True, help_text='Names the device. Empty: found in the messages. "none": a shared topic.', max_length=200),
        ),
        migrations.AlterField(
            model_name='topic',
            name='time_field',
            field=models.CharField(blank=True, help_text='Holds the time. Empty: found in the messages. "none": the time of arrival.', max_length=200),
        ),
        migrations.AlterField(
            model_name='topic',
            name='timezone',
            field=models.CharField(blank=True, help_text='For times that name no zone, such as Europe/Oslo. Empty: UTC, or a device\'s own offset.', max_length=64),
        ),
        migrations.RunPython(mark_guesses, migrations.RunPython.noop),
    ]
