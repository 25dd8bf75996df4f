import json

from generators.simulation import START, Simulation
from infrastructure.times import MILLISECOND, parse_duration
from workbench.rules.applying import apply_rules
from workbench.rules.reader import read_rules
from workbench.rules.sections.generators import generators_of
from workbench.rules.yaml_reader import parse_yaml

ZERO = START // MILLISECOND
ASSETS = """\
asset_models:
  Turbine: {points: [temp, rpm, tick]}
  Meter: {points: {temp: null, volts: /meter.power.volts}}
assets:
  t1: {model: Turbine, tags: {site: north, size: 1.10}}
  t2: {model: Turbine, tags: {site: south}}
  m1: {model: Meter, tags: {site: north}}
asset_trees:
  farm: {tags: {region: coast}, assets: [t2, m1]}
  yard: {tags: {region: hills}, assets: [t1]}
"""
COUNTING = {"every": "1s", "assets": ["t1"], "points": ["temp"], "method": "new_point", "value": "increment"}
# What to lay over COUNTING for the other methods, and for the other trigger.
LAST_VALUE = {"method": "last_value", "value": None}
HISTORY = {"method": "history", "value": None, "start": "now", "interval": "2s", "end": "now+5s"}
ON_TEMP = {"every": None, "input_point": "temp", "interval": "1s", "points": ["rpm"]}


def rules_text(*generators, more=""):
    """Each generator is given as its difference from COUNTING. Their keys are g0, g1 and so on."""
    listed = [
        {"key": f"g{n}", "kind": "records", "seed": 1, **COUNTING, **one} for n, one in enumerate(generators)
    ]
    given = [{name: value for name, value in one.items() if value is not None} for one in listed]
    return f"{ASSETS}{more}\ngenerators: {json.dumps(given)}\n"


def read(text):
    return read_rules(parse_yaml(text, "rules.yaml"))


def simulate(*generators, duration="3s", more=""):
    definitions = generators_of(read(rules_text(*generators, more=more)))
    return Simulation(definitions, duration and parse_duration(duration))


def sent_by_last(simulation):
    key = simulation.definitions[-1].key
    batches = [batch for batch in simulation.batches() if batch.origin.generator == key]
    return [(batch.topic, payload) for batch in batches for payload in batch.payloads]


def records(*generators, **options):
    """Those of the last generator."""
    return [payload for _, payload in sent_by_last(simulate(*generators, **options))]


def values(*generators, **options):
    return [record["value"] for record in records(*generators, **options)]


def store(*generators, more=""):
    apply_rules(read(rules_text(*({"autostart": True, **one} for one in generators), more=more)))
