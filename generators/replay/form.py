from typing import Any

from django import forms
from django.utils.html import escape
from unfold.widgets import UnfoldAdminFileFieldWidget

from generators.forms import KindForm, Place, ValueField, choice_field, flag_field, text_field
from generators.models import Recording
from generators.settings import under
from infrastructure.errors import InputError
from infrastructure.times import TIME_UNITS


class ReplayForm(KindForm):
    upload = forms.FileField(
        label="File",
        required=False,
        widget=UnfoldAdminFileFieldWidget,
        help_text="A log, a zipped folder, CSV, JSON Lines, a workbook, Parquet or an export of history.",
    )
    topic = text_field("Topic", "/replayed", help_text="Not needed if the file names its own.")
    speed = text_field("Speed", "1", ValueField, help_text='60 plays an hour in a minute. "max" is flat out.')
    times = choice_field("Times", [("", "moved to now"), ("keep", "kept as recorded")])
    loop = flag_field("Loop", help_text="Start again at the end.")
    device_prefix = text_field("Device prefix", "none", help_text="Needed if the file names real devices.")
    device_field = text_field("Device field", "found in the file")
    time_field = text_field("Time field", "found in the file")
    time_unit = choice_field(
        "Time unit", [("", "found in the file"), *zip(TIME_UNITS, TIME_UNITS, strict=True)]
    )
    encoding = text_field("Encoding", "UTF-8")
    time_format = text_field("Time format", "found in the file", help_text="Such as %d/%m/%Y %H:%M.")
    decimal = choice_field("Decimal mark", [("", "found in the file"), (".", "point"), (",", "comma")])

    sections = [
        ("What it sends", {"fields": ["upload", "topic", "speed", "times", "loop", "device_prefix"]}),
        (
            "Reading the file",
            {"fields": ["device_field", "time_field", "time_unit", "time_format", "decimal", "encoding"]},
        ),
    ]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.unshown = {"file": (["upload"], self.instance.config.get("recording"))}
        if name := self.instance.config.get("file"):
            self.fields["upload"].help_text = escape(f"Now {name}. Choose a file only to replace it.")

    def load(self, config: dict[str, Any]) -> dict[str, Any]:
        return config | {"times": config.get("times", "").lower().removeprefix("now")}

    def dump(self) -> dict[str, Any]:
        config = super().dump()
        if upload := config.pop("upload", None):
            with under("file"):
                recording = Recording.store(upload, upload.name)
            return {"file": recording.name, "recording": recording.digest} | config
        if "recording" not in self.instance.config:
            raise InputError("Choose a file.", "file")
        return {
            name: value for name, value in self.instance.config.items() if name in ("file", "recording")
        } | config

    def place(self, path: tuple[Any, ...]) -> Place:
        return (self, "upload") if path[:1] in (("file",), ("recording",)) else super().place(path)
