import json
from typing import Any

from django.db import models


class OrderedJSONField(models.JSONField):
    """Kept as text, because PostgreSQL's jsonb sorts keys, and the order of a table's columns matters."""

    def db_type(self, connection: Any) -> str:
        return "text"

    def get_internal_type(self) -> str:
        return "TextField"

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> str:
        return json.dumps(value)
