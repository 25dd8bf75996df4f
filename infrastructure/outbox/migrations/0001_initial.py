import django.utils.timezone
import uuid
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='Lane',
            fields=[
                ('id', models.CharField(max_length=32, primary_key=True, serialize=False)),
                ('kind', models.CharField(max_length=30)),
                ('destination', models.TextField()),
                ('claimed_until', models.DateTimeField(default=django.utils.timezone.now)),
                ('paused_until', models.DateTimeField(default=django.utils.timezone.now)),
                ('failures', models.PositiveIntegerField(default=0)),
                ('last_error', models.TextField(blank=True)),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Delivery',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(max_length=30)),
                ('destination', models.TextField()),
                ('body', models.TextField()),
                ('options', models.JSONField(blank=True, default=dict)),
                ('source', models.TextField(blank=True)),
                ('device', models.TextField(blank=True, null=True)),
                ('event_id', models.BigIntegerField(blank=True, null=True, verbose_name='event')),
                ('key', models.UUIDField(default=uuid.uuid4, verbose_name='idempotency key')),
                ('created', models.DateTimeField(default=django.utils.timezone.now)),
                ('state', models.CharField(choices=[('pending', 'Pending'), ('delivered', 'Delivered'), ('failed', 'Failed')], default='pending', max_length=10)),
                ('lane', models.CharField(max_length=32)),
                ('queued', models.DateTimeField(default=django.utils.timezone.now)),
                ('due', models.DateTimeField(default=django.utils.timezone.now, verbose_name='next attempt')),
                ('attempts', models.PositiveIntegerField(default=0)),
                ('setbacks', models.PositiveIntegerField(default=0)),
                ('last_error', models.TextField(blank=True)),
                ('finished', models.DateTimeField(blank=True, null=True)),
            ],
            options={
                'verbose_name_plural': 'deliveries',
                'indexes': [models.Index(fields=['state', 'lane', 'setbacks', 'id'], name='delivery_queue'), models.Index(fields=['state', 'id'], name='delivery_state'), models.Index(condition=models.Q(('event_id__isnull', False)), fields=['event_id'], name='delivery_event')],
            },
        ),
    ]
