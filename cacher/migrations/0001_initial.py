from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='Heartbeat',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('holder', models.CharField(blank=True, max_length=32)),
                ('beat', models.BigIntegerField(default=0)),
                ('read_up_to', models.BigIntegerField(default=0)),
                ('error', models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name='Lease',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('fence', models.BigIntegerField(default=0)),
                ('holder', models.CharField(blank=True, max_length=32)),
                ('positions', models.JSONField(default=dict)),
                ('state_format', models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name='SeenKey',
            fields=[
                ('digest', models.CharField(max_length=32, primary_key=True, serialize=False)),
                ('received', models.BigIntegerField(db_index=True)),
                ('run', models.CharField(blank=True, max_length=255)),
            ],
        ),
        migrations.CreateModel(
            name='StateRecord',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('section', models.CharField(max_length=20)),
                ('key', models.CharField(max_length=700)),
                ('value', models.BinaryField()),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('section', 'key'), name='one_record_per_key')],
            },
        ),
    ]
