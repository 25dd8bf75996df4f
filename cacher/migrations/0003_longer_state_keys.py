from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cacher", "0002_move_census"),
    ]

    operations = [
        migrations.AlterField(
            model_name="staterecord",
            name="key",
            field=models.CharField(max_length=800),
        ),
    ]
