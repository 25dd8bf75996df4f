"""Has the live system read a file's device and time as a backtest does, which can look ahead."""

from dataclasses import replace

from infrastructure.errors import InputError
from telemetry.files.options import FIELD_SETTINGS
from telemetry.reading.names import device_rank, time_rank
from telemetry.topics import NO_FIELD, TopicSettings
from workbench.publishing.sending import Receiver


def settle_fields(
    stored: TopicSettings, found: TopicSettings, receiver: Receiver
) -> tuple[TopicSettings, list[str]]:
    """The settings by which the rows must be written, and what to tell the user.

    A field that the topic has stays, and the file's column is sent under that name. One that it lacks is set.
    """
    _check_fit(stored, found)
    changes = {
        name: value for name in FIELD_SETTINGS if (value := getattr(found, name)) not in ("", NO_FIELD)
    }
    changes = {name: value for name, value in changes.items() if not getattr(stored, name)}
    unusual = {
        name: value
        for name, value in changes.items()
        if not (device_rank(value) if name == "device_field" else name == "time_field" and time_rank(value))
    }
    if not changes or receiver.change_topic(stored.name, changes):
        notes = [f'The {name} of {stored.name} is now "{value}".' for name, value in unusual.items()]
        return replace(stored, **changes), notes
    if "time_unit" in changes:
        raise InputError(
            f"The file's clock counts from boot, so {stored.name} needs the time_unit {found.time_unit}. "
            "This token may not set it. Use one with the scope admin."
        )
    copies = {name: name.removesuffix("_field") for name in unusual}
    notes = [
        f'This token may not set the {name} of {stored.name}, so "{unusual[name]}" was also sent as "{copy}".'
        for name, copy in copies.items()
    ]
    return replace(stored, **changes | copies), notes  # type: ignore[arg-type]


def _check_fit(stored: TopicSettings, found: TopicSettings) -> None:
    for name in ("device_field", "time_field"):
        live, own = getattr(stored, name), getattr(found, name)
        if live and (live == NO_FIELD) != (own == NO_FIELD):
            raise InputError(
                f'The {name} of {stored.name} is "{live}", and not "{own}". Change it there, or use another topic.'
            )
    # Other devices on the topic may send real times, which a unit would turn into wrong ones.
    if found.time_unit and stored.time_field and not stored.time_unit:
        raise InputError(
            f"The file's clock counts from boot. Set the time_unit of {stored.name} to {found.time_unit}, "
            "or use another topic."
        )
