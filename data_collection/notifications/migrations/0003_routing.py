import data_collection.notifications.models
import django.db.models.deletion
import telemetry.models.durations
from django.db import migrations, models

# What a mute holds back is due at once, so that the worker decides anew whether it is still held.
HOLD_FOR_EACH = """
    INSERT INTO notifications_eventprogress (event_id, notification_id, waits, due, "group", told, history)
    SELECT DISTINCT held.event_id, notification.id, 'muted', 0, '', '', ''
    FROM notifications_heldnotice held, notifications_notification notification
    WHERE notification.is_active AND notification.on_fire
"""


class Migration(migrations.Migration):

    dependencies = [
        ('data_collection', '0005_expect_match_per'),
        ('notifications', '0002_held_notices'),
        ('telemetry', '0006_schedule'),
    ]

    operations = [
        migrations.CreateModel(
            name='EventProgress',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('event_id', models.BigIntegerField()),
                ('notification_id', models.BigIntegerField()),
                ('waits', models.CharField(default='', max_length=10)),
                ('due', models.BigIntegerField(null=True)),
                ('held', models.TextField(null=True)),
                ('group', models.TextField(default='')),
                ('told', models.CharField(default='', max_length=10)),
                ('history', models.TextField(default='')),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='OpenAlert',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('notification_id', models.BigIntegerField()),
                ('event_id', models.BigIntegerField()),
                ('alert', models.JSONField()),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.RunSQL(HOLD_FOR_EACH, migrations.RunSQL.noop),
        migrations.DeleteModel(
            name='HeldNotice',
        ),
        migrations.AddField(
            model_name='mute',
            name='schedule',
            field=models.ForeignKey(blank=True, help_text='It holds only inside this, such as a weekly service.', null=True, on_delete=django.db.models.deletion.PROTECT, related_name='mutes', to='telemetry.schedule'),
        ),
        migrations.AddField(
            model_name='mute',
            name='start',
            field=models.DateTimeField(blank=True, help_text='Empty: now.', null=True, verbose_name='from'),
        ),
        migrations.AddField(
            model_name='mute',
            name='where',
            field=data_collection.notifications.models.WhereField(blank=True, help_text='Only devices with these attributes, such as site:north.', max_length=20000),
        ),
        migrations.AddField(
            model_name='notification',
            name='after',
            field=telemetry.models.durations.DurationTextField(blank=True, help_text='Send only if the event is still open and unacknowledged after this long.', max_length=50),
        ),
        migrations.AddField(
            model_name='notification',
            name='group_by',
            field=data_collection.notifications.models.AttributeNamesField(blank=True, help_text='One message for each value of these attributes, such as site.', max_length=20000),
        ),
        migrations.AddField(
            model_name='notification',
            name='groups',
            field=models.JSONField(blank=True, default=dict, editable=False),
        ),
        migrations.AddField(
            model_name='notification',
            name='repeat',
            field=telemetry.models.durations.DurationTextField(blank=True, help_text='Send again this often, while it is open and unacknowledged.', max_length=50),
        ),
        migrations.AddField(
            model_name='notification',
            name='schedule',
            field=models.ForeignKey(blank=True, help_text='It sends only inside this. What is still open when it begins is sent then.', null=True, on_delete=django.db.models.deletion.PROTECT, related_name='notifications', to='telemetry.schedule'),
        ),
        migrations.AddField(
            model_name='notification',
            name='unless_same',
            field=data_collection.notifications.models.AttributeNamesField(blank=True, help_text='Only on devices that share this attribute with it, such as site.', max_length=20000, verbose_name='with the same'),
        ),
        migrations.AddField(
            model_name='notification',
            name='unless_trigger',
            field=models.ForeignKey(blank=True, help_text='Hold other events back while this trigger has an open event.', null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='data_collection.trigger', verbose_name='unless open'),
        ),
        migrations.AddField(
            model_name='notification',
            name='where',
            field=data_collection.notifications.models.WhereField(blank=True, help_text='Only devices with these attributes, such as site:north. Empty: every device.', max_length=20000),
        ),
        migrations.AlterField(
            model_name='mute',
            name='until',
            field=models.DateTimeField(blank=True, db_index=True, help_text='With a schedule, it may be empty.', null=True),
        ),
        migrations.AlterField(
            model_name='notification',
            name='group_for',
            field=telemetry.models.durations.DurationTextField(blank=True, default='1m', help_text='How long events gather into one message. With no Group by, the first 3 go at once.', max_length=50),
        ),
        migrations.AddIndex(
            model_name='eventprogress',
            index=models.Index(condition=models.Q(('due__isnull', False)), fields=['due', 'notification_id', 'group'], name='progress_due'),
        ),
        migrations.AddIndex(
            model_name='eventprogress',
            index=models.Index(condition=models.Q(('held__isnull', False)), fields=['notification_id', 'held'], name='progress_held'),
        ),
        migrations.AddConstraint(
            model_name='eventprogress',
            constraint=models.UniqueConstraint(fields=('event_id', 'notification_id'), name='progress_by_event'),
        ),
        migrations.AddConstraint(
            model_name='openalert',
            constraint=models.UniqueConstraint(fields=('notification_id', 'event_id'), name='open_alert_by_event'),
        ),
    ]
