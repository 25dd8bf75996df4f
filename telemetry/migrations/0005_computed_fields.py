from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("telemetry", "0004_reading"),
    ]

    operations = [
        migrations.AddField(
            model_name="topic",
            name="fields",
            field=models.JSONField(
                blank=True,
                default=dict,
                help_text='Worked out for each new message, such as {"watts": "volts * amps"}.',
                verbose_name="computed fields",
            ),
        ),
        migrations.AddField(
            model_name="topic",
            name="uncomputed",
            field=models.BigIntegerField(default=0, editable=False, verbose_name="formula failed"),
        ),
    ]
