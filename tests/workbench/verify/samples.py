from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
START = 1767225600


def rules(bounds="at_most: 0", condition="t > 90", settings="fire: once", name="Cool"):
    return f"""
requirements: [{{name: {name}, trigger: hot, {bounds}}}]
triggers:
  - key: hot
    variables: {{t: /m.temp}}
    condition: {condition}
    {settings}
event_types: [{{name: hot, level: critical}}]
"""


def table(*values):
    """A reading each second."""
    return "time,temp\n" + "".join(f"{START + second},{value}\n" for second, value in enumerate(values))
