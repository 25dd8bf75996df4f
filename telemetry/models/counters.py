from django.db import models, transaction
from django.db.models import F

RULES_REVISION = "rules"
LAST_EVENT_ID = "event"


class Counter(models.Model):
    """A named number that only goes up."""

    name = models.CharField(max_length=50, primary_key=True)
    value = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return f"{self.name}: {self.value}"

    @classmethod
    def read(cls, name: str) -> int:
        return cls.objects.filter(name=name).values_list("value", flat=True).first() or 0

    @classmethod
    def add(cls, name: str, amount: int = 1) -> int:
        """Returns the new value. Others who add to it wait until the caller's transaction ends."""
        with transaction.atomic(savepoint=False):
            if not cls.objects.filter(name=name).update(value=F("value") + amount):
                cls.objects.get_or_create(name=name)
                cls.objects.filter(name=name).update(value=F("value") + amount)
            return cls.read(name)

    @classmethod
    def lock(cls, name: str) -> None:
        """Nobody else adds to it until the caller's transaction ends."""
        if transaction.get_connection().features.has_select_for_update:  # SQLite has one writer anyway
            cls.objects.select_for_update().get_or_create(name=name)
