from django.db import connection, models

RULES_REVISION = "rules"
LAST_EVENT_ID = "event"
FIRST_UNCOMMITTED_ID = "first uncommitted event of shard"  # and its number; see cacher/live/event_ids.py

# Plain SQL, because every commit of the cacher uses these, and the ORM would double the cost of a small one.
_READ = "SELECT value FROM telemetry_counter WHERE name = %s"
_ADD = """
    INSERT INTO telemetry_counter (name, value) VALUES (%s, %s)
    ON CONFLICT (name) DO UPDATE SET value = telemetry_counter.value + excluded.value RETURNING value
"""


class Counter(models.Model):
    """A named number."""

    name = models.CharField(max_length=50, primary_key=True)
    value = models.BigIntegerField(default=0)

    class Meta:
        app_label = "telemetry"  # whose migrations make its table

    def __str__(self) -> str:
        return f"{self.name}: {self.value}"

    @staticmethod
    def read(name: str) -> int:
        return _value(_READ, name)

    @staticmethod
    def add(name: str, amount: int = 1) -> int:
        """Returns the new value. Others who add to it wait until the caller's transaction ends."""
        return _value(_ADD, name, amount)

    @staticmethod
    def store(values: dict[str, int]) -> None:
        rows = [Counter(name, value) for name, value in values.items()]
        Counter.objects.bulk_create(
            rows, update_conflicts=True, unique_fields=["name"], update_fields=["value"]
        )

    @staticmethod
    def lock(name: str) -> None:
        """Nobody else adds to it until the caller's transaction ends."""
        if connection.vendor != "sqlite":  # which has one writer anyway
            Counter.add(name, 0)


def _value(statement: str, *parameters: str | int) -> int:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        rows = cursor.fetchall()
    return rows[0][0] if rows else 0
