from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('telemetry', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Census',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('topics', models.IntegerField()),
                ('devices', models.IntegerField()),
                ('fullest', models.CharField(blank=True, max_length=200)),
                ('devices_on_fullest', models.IntegerField()),
            ],
        ),
    ]
