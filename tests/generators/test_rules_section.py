import pytest

from generators.models import Generator
from infrastructure.errors import InputError
from workbench.rules.applying import apply_rules
from workbench.rules.exporting import export_rules
from workbench.rules.reader import read_rules
from workbench.rules.yaml_reader import parse_yaml

RULES = """\
topics:
  /robots: {device_field: robot}
generators:
  - key: fleet
    kind: datagen
    autostart: true
    topic: /robots
    columns: {volts: DOUBLE, amps: DOUBLE}
    plan:
      - devices: 2
        rate: 1
        fields:
          volts: {strategy: uniform, range: [11, 13]}
"""


def read(text):
    return read_rules(parse_yaml(text, "rules.yaml"))


def test_the_rules_get_the_fields_that_a_generator_gives_its_topic():
    (topic,) = read(RULES).rules.topics
    assert (topic.name, topic.device_field, topic.time_field) == ("/robots", "robot", "time")


def test_applying_again_or_applying_the_export_changes_nothing(db):
    apply_rules(read(RULES))
    run = Generator.objects.get().run
    assert apply_rules(read(RULES)).changes == apply_rules(read(export_rules()), prune=True).changes == []
    generator = Generator.objects.get()
    assert (generator.version, generator.run, generator.status) == (1, run, "running")


def test_columns_in_another_order_are_a_new_version(db):
    apply_rules(read(RULES))
    apply_rules(read(RULES.replace("volts: DOUBLE, amps: DOUBLE", "amps: DOUBLE, volts: DOUBLE")))
    assert list(Generator.objects.get().config["columns"]) == ["amps", "volts"]


@pytest.mark.parametrize("use", [apply_rules, lambda file: file.rules])
@pytest.mark.parametrize(
    ("old", "new", "start"),
    [
        ("[11, 13]", "[13, 11]", 'rules.yaml:13: generator "fleet": plan[0].fields.volts.range: '),
        ("autostart", "autostrat", 'rules.yaml:6: generator "fleet": autostrat: '),
        ("datagen", "datagne", 'rules.yaml:5: "datagne" is not a kind of generator. Did you mean "datagen"?'),
    ],
)
def test_a_mistake_has_its_line_and_path(db, use, old, new, start):
    with pytest.raises(InputError) as refused:
        use(read(RULES.replace(old, new)))
    assert str(refused.value).startswith(start)
