from typing import Any

from generators.forms import Inline, KindForm, Place, RowForm, code_field, in_row, text_field
from infrastructure.errors import InputError

EXAMPLE = """\
class Heartbeat:
    def __init__(self):
        self.count = 0

    def generate(self):
        self.count += 1
        audit("INFO", f"beat {self.count}")
        return [DataOut("output", {"beat": self.count, "load": round(random.random(), 2)})]

    def future_generation_time(self):
        return 1000  # ms until the next call; None stops
"""


class ChannelRow(RowForm):
    name = text_field("Channel", "output")
    topic = text_field("Topic", "/some/topic")
    wide = ["name", "topic"]


class ScriptForm(KindForm):
    script = code_field(
        "Script",
        rows=16,
        strip=False,
        help_text="One Python class. It has math, random, the generator's clock, DataOut and audit.",
    )

    sections = [("What it sends", {"fields": ["script"]})]
    inlines = {
        "channels": Inline(
            "Channels",
            "a channel",
            ChannelRow,
            'Data for any other channel is dropped. A channel named "error" gets the script\'s exceptions.',
        )
    }
    example = {"script": EXAMPLE, "channels": {"output": "/heartbeat"}}

    def load(self, config: dict[str, Any]) -> dict[str, Any]:
        channels = config.get("channels", {})
        return config | {"channels": [{"name": name, "topic": topic} for name, topic in channels.items()]}

    def dump(self) -> dict[str, Any]:
        config = super().dump()
        channels: dict[str, Any] = {}
        for index, row in enumerate(config.get("channels", [])):
            if "name" not in row or row["name"] in channels:
                raise InputError("Each channel needs a name of its own.", "channels", index, "name")
            channels[row["name"]] = row.get("topic")
        return config | {"channels": channels}

    def place(self, path: tuple[Any, ...]) -> Place:
        for row in self.rows("channels"):
            if path == ("channels", row.cleaned_data["name"]):
                return in_row(row, "topic")
        return super().place(path)
