import pytest

from infrastructure.errors import InputError
from tests.generators.replay.test_replay import replayed, rules

__all__ = ["rules"]


def test_a_replay_takes_the_options_for_reading_a_file(rules):
    content = "up,unit,temp\n19000000,a,1\n19500000,b,2\n"
    with pytest.raises(InputError, match="time-unit"):
        replayed(rules(content, time_field="up"))
    options = {"device_field": "unit", "time_field": "up", "time_unit": "us", "encoding": "cp1252"}
    assert replayed(rules(content, device_prefix="old-", **options)) == [
        (0, {"up": 1767225600000000, "unit": "old-a", "temp": 1}),
        (0.5, {"up": 1767225600500000, "unit": "old-b", "temp": 2}),
    ]
    with pytest.raises(InputError, match="give /t the time_unit us"):
        replayed(rules(content, times="keep", **options))
