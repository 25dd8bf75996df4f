from textwrap import indent

from generators.definition import Definition

CHANNELS = {"output": "/out", "error": "/errors"}


def source(body, delay="1000"):
    """The body's first line is line 6. `self.n` counts the calls from 1."""
    return (
        "class Test:\n    def __init__(self):\n        self.n = 0\n    def generate(self):\n        self.n += 1\n"
        f"{indent(body, ' ' * 8)}\n    def future_generation_time(self):\n        return {delay}\n"
    )


def config(body, delay="1000", **settings):
    return {"script": source(body, delay), "channels": CHANNELS, "seed": 1, **settings}


def script(body, delay="1000", **settings):
    return Definition("test", "script", config(body, delay, **settings))
