import django.db.models.deletion
import django.db.models.functions.datetime
import gateways.mqtt.models
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='Broker',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(help_text='Such as Depot.', max_length=200, unique=True)),
                ('address', models.CharField(help_text='mqtt://host:1883, or mqtts://host:8883 for TLS.', max_length=300)),
                ('is_active', models.BooleanField(default=True)),
                ('username', models.CharField(blank=True, max_length=500)),
                ('password', gateways.mqtt.models.SecretField(blank=True, help_text='It is never shown again. ${TIDEGATE_SECRET_NAME} takes it from the environment.', max_length=8000)),
                ('ca_certificate', models.TextField(blank=True, help_text="In PEM form: who signed the broker's certificate. Empty: those that the system trusts.", max_length=100000, verbose_name='CA certificate')),
                ('client_certificate', models.TextField(blank=True, help_text='In PEM form, if the broker asks for one.', max_length=100000)),
                ('client_key', gateways.mqtt.models.SecretField(blank=True, help_text='It is never shown again. ${TIDEGATE_SECRET_NAME} takes it from the environment.', max_length=100000)),
                ('protocol', models.CharField(choices=[('5', 'MQTT 5'), ('3.1.1', 'MQTT 3.1.1')], default='5', max_length=10)),
                ('client_id', models.CharField(blank=True, help_text='Names the session at the broker; no other client may use it. Empty: Tidegate makes one.', max_length=200, verbose_name='client ID')),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='Session',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(default=gateways.mqtt.models.session_name, max_length=23)),
                ('holder', models.CharField(blank=True, max_length=32)),
                ('beat', models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ('connected_since', models.DateTimeField(null=True)),
                ('problem', models.TextField(blank=True)),
                ('refused', models.JSONField(default=dict)),
                ('grants_only_qos_0', models.BooleanField(default=False)),
                ('subscribed', models.JSONField(default=list)),
                ('marked', models.JSONField(default=list, null=True)),
                ('turn', models.BigIntegerField(default=0)),
                ('broker', models.OneToOneField(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='session', to='mqtt.broker')),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='SeenMessages',
            fields=[
                ('session', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, serialize=False, to='mqtt.session')),
                ('digests', models.BinaryField()),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Subscription',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('filter', models.CharField(help_text='Such as fleet/{device}/temp. {device} is a + that names the device; + and # work as usual.', max_length=500)),
                ('topic', models.CharField(blank=True, help_text='Empty: the MQTT topic without its {device} level, such as /fleet/temp.', max_length=200)),
                ('broker', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='subscriptions', to='mqtt.broker')),
            ],
            options={
                'ordering': ['id'],
            },
        ),
    ]
