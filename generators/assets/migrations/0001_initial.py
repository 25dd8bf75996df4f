import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('telemetry', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='AssetModel',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(help_text='The modelId of its records.', max_length=100, unique=True)),
                ('description', models.TextField(blank=True)),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='Asset',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('tags', models.JSONField(blank=True, default=dict)),
                ('device', models.OneToOneField(blank=True, editable=False, on_delete=django.db.models.deletion.CASCADE, related_name='asset', to='telemetry.device')),
                ('model', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='assets', to='assets.assetmodel')),
            ],
            options={
                'ordering': ['device__name'],
            },
        ),
        migrations.CreateModel(
            name='AssetTree',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=100, unique=True)),
                ('tags', models.JSONField(blank=True, default=dict)),
                ('assets', models.ManyToManyField(blank=True, related_name='trees', to='assets.asset')),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='Point',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(help_text='The pointId of its records.', max_length=100)),
                ('source', models.CharField(blank=True, help_text='Such as /turbine/status.rpm. If empty, it is on /points/<name>.', max_length=500)),
                ('model', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='points', to='assets.assetmodel')),
            ],
            options={
                'ordering': ['id'],
                'unique_together': {('model', 'name')},
            },
        ),
    ]
