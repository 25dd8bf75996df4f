import pytest
from hypothesis import given
from hypothesis import strategies as st

from infrastructure.errors import InputError
from workbench.rules import yaml_reader
from workbench.rules.exporting import to_yaml
from workbench.rules.section import same
from workbench.rules.yaml_reader import parse_yaml, read_yaml


def value_of(source):
    return parse_yaml(source, "f.yaml").value


def refusal(source):
    with pytest.raises(InputError) as caught:
        value_of(source)
    return str(caught.value)


@pytest.mark.parametrize(
    "text",
    ["on", "no", "Yes", "OFF", "007", "1:30", "2026-01-05", "2026-01-05T10:00:00Z", "0x1F", "1_000", "="],
)
def test_what_older_yaml_would_convert_stays_text(text):
    assert value_of(f"{text}: {text}") == {text: text}


def test_numbers_booleans_and_null_are_read_as_in_json():
    found = value_of("[7, -1.5, 1e3, .5, true, False, null, ~, '7', !!str 7]")
    assert repr(found) == "[7, -1.5, 1000.0, 0.5, True, False, None, None, '7', '7']"


def test_a_name_that_looks_like_a_number_keeps_its_spelling():
    node = parse_yaml("1.10: 1.10", "f.yaml")
    assert node.at("1.10").text() == "1.10"


def test_each_value_knows_its_line():
    node = parse_yaml("# rules\na:\n  - x: 1\n\n    y:\n      - 2\n", "f.yaml")
    assert [node.at(*path).line for path in (["a"], ["a", 0], ["a", 0, "y"], ["a", 0, "y", 0])] == [
        2,
        3,
        5,
        6,
    ]
    assert node.at("a", 0, "missing").place == "f.yaml:3"


def test_aliases_and_merges_share_settings():
    found = value_of("- &a {x: 1, y: 2}\n- {y: 3, <<: *a}\n- {<<: [{x: 4}, *a]}\n- {'<<': 1}")
    assert found[1:] == [{"x": 1, "y": 3}, {"x": 4, "y": 2}, {"<<": 1}]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a: 1\nb: 2\na: 3", 'f.yaml:3: "a" is given twice, first on line 1'),
        ("7: a\n'7': b", 'f.yaml:2: "7" is given twice'),
        (
            "a:\n\tb: 1",
            "f.yaml:2: This is not valid YAML: found character that cannot start any token. Indent",
        ),
        ("a: 1\nb: {max_temp: 4,5}", "f.yaml:2: A key inside { } has no value"),
        ("a: {condition: max(a, b) > 1}", "Put text that holds a comma in quotes"),
        ("a: !open", "f.yaml:1: YAML tags are not read"),
        ("a: !!python/name:os.getcwd ''", "YAML tags are not read"),
        ("a: 1\n---\nb: 2", "f.yaml:2: A second YAML document"),
        ("a: &a [*a]", "*a needs a finished &a"),
        ("a:\N{NO-BREAK SPACE}1\nb: 2", "f.yaml:1: There is a no-break space"),
        ("a:\n\N{NO-BREAK SPACE} b: 2", "f.yaml:2: There is a no-break space"),
        ("```yaml\na: 1\n```", "f.yaml:1: This is a Markdown fence"),
        ("a: 1e999", "too large"),
        ("a: " + "9" * 5000, "too large"),
        ("title: {{device}}", "A key must be text"),
        ("a: 1\nb: café".encode("cp1252"), "f.yaml:2: This is not plain text"),
        ("a: 'open\nb: 1\n", "that starts on line 1"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_cause(source, expected):
    assert expected in refusal(source)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_from_windows_read_the_same(tmp_path, encoding):
    path = tmp_path / "rules.yaml"
    path.write_bytes("---\r\na: café\r\nb: |\r\n  x\r\n  y\r\n".encode(encoding))
    assert read_yaml(path).value == {"a": "café", "b": "x\ny\n"}


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match="nothing.yaml: Cannot read this file: No such file"):
        read_yaml(tmp_path / "nothing.yaml")


def test_size_and_depth_are_limited():
    assert "at most 16 MB" in refusal(b"#" * (yaml_reader.MAX_FILE_SIZE + 1))
    assert "nests at most 64 deep" in refusal("[" * 100_000)
    assert value_of("[" * 64 + "]" * 64)


def test_aliases_cannot_get_round_the_limits():
    def chain(link, count):
        return "".join(f"- &a{n + 1} {link.replace('*', f'*a{n}')}\n" for n in range(count))

    assert "at most 1,000,000 values" in refusal("- &a0 x\n" + chain("[*, *, *, *, *, *, *, *]", 12))
    assert "at most 1,000,000 values" in refusal(f"- &a0 {'x' * 1_000_000}\n" + chain("[*, *, *]", 5))
    assert "nests at most 64 deep" in refusal("- &a0 x\n" + chain("[*]", 100))


TEXTS = st.text(st.characters(codec="utf-8"), max_size=12) | st.sampled_from(
    ["1e3", "on", "007", "<<", "null", ".inf", "+1", "1.", "a\nb", " a\n", "a\r\nb", "~", "\xa0a", "a:\xa0b"]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=8))
def test_what_is_written_reads_back_the_same(value):
    assert same(value_of(to_yaml({"it": value}))["it"], value)


@given(st.text(" \n\t-:{}[],&*!|>'\"#?<a1.%", max_size=25))
def test_any_text_gives_a_value_or_a_placed_error(source):
    try:
        value_of(source)
    except InputError as mistake:
        assert mistake.place.startswith("f.yaml:")
