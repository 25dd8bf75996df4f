import pytest

from infrastructure.errors import suggestion

KNOWN = [
    "silence",
    "age",
    "mean_over",
    "voltage",
    "battery.cells",
    "low",
    "max",
    "Europe/Berlin",
    "lat",
    "hold",
]


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        *[("silense", "silence"), ("lwo", "low"), ("mux", "max"), ("volts", "voltage"), ("HOLD", "hold")],
        *[("cells", "battery.cells"), ("berlin", "Europe/Berlin"), ("avg", "mean_over"), ("hld", "hold")],
    ],
)
def test_a_near_word_is_offered(word, meant):
    assert suggestion(word, KNOWN) == f' Did you mean "{meant}"?'


@pytest.mark.parametrize("word", ["level", "min", "stage", "severity", "", "a", "..."])
def test_a_word_that_only_shares_letters_is_not(word):
    assert suggestion(word, KNOWN) == ""
