import random

import pytest

from cacher.models import StateRecord
from infrastructure.bulk import insert_rows

COLUMNS = ("key", "section", "value")
REPLACE = "ON CONFLICT (section, key, shard) DO UPDATE SET value = excluded.value"


def stored():
    return [(row.key, row.section, bytes(row.value)) for row in StateRecord.objects.order_by("pk")]


@pytest.mark.django_db
@pytest.mark.parametrize("count", [1, 199, 200, 201, 650])
def test_rows_arrive_in_order_whichever_columns_they_share(count):
    chance = random.Random(count)
    sections = ["a", "b\t%s?\\N"][: 1 + count % 2]
    rows = [(f"k{n}", chance.choice(sections), b"\0\n" if n == 199 else b"") for n in range(count)]
    insert_rows(StateRecord, COLUMNS, rows)
    assert stored() == rows

    rows = [(key, section, key.encode()) for key, section, _ in rows]
    insert_rows(StateRecord, COLUMNS, rows, REPLACE)
    assert stored() == rows
