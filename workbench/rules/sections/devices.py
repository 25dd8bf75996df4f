"""`devices:` gives devices their attributes, and says which are expected or retired."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from cacher.engine import Rules
from infrastructure.errors import InputError
from infrastructure.storable import check_storable
from telemetry.devices import MAX_DEVICE_LENGTH, DeviceSettings, device_name
from telemetry.topic_names import topic_name
from workbench.rules.nodes import Node
from workbench.rules.section import Entry, RulesFile, Section, without_defaults

_SETTINGS = ("expected_on", "retired", "attributes")


class Devices(Section[DeviceSettings]):
    key = "devices"
    noun = "device"
    order = 30
    skips_unchanged = True
    by_name = True
    tables = ("telemetry.Device",)

    def read_entry(self, node: Node) -> Iterator[tuple[str, DeviceSettings]]:
        given = {name: setting for name, setting in node.mapping().items() if name in _SETTINGS}
        attributes = dict(given["attributes"].mapping()) if "attributes" in given else {}
        for name, attribute in node.mapping().items():
            if name in given:
                continue
            if setting := _resembled_setting(name):
                raise attribute.error(
                    f'"{name}" is not a setting of a device. Did you mean "{setting}"? '
                    'If it is an attribute, put it under "attributes".'
                )
            if attributes.setdefault(name, attribute) is not attribute:
                raise attribute.error(f'device "{node.key}" has the attribute "{name}" twice. Keep one.')
        if device_name(node.key) is None:
            raise InputError(f"A device's name is 1 to {MAX_DEVICE_LENGTH} printable characters.")
        with node.at("expected_on").locating():
            topics = (
                [topic_name(text) for text in given["expected_on"].texts()] if "expected_on" in given else []
            )
        device = DeviceSettings(
            name=node.key,
            attributes={name: attribute.value for name, attribute in attributes.items()},
            expected_on=tuple(dict.fromkeys(topics)),
            retired="retired" in given and given["retired"].flag(),
        )
        check_storable(device.attributes)
        yield device.name, device

    def add_to(self, rules: Rules, file: RulesFile) -> Rules:
        return replace(rules, devices=tuple(file.items(self.key)))

    def stored(self) -> dict[str, Any]:
        from telemetry.models.devices import load_devices

        return {device.name: _as_entry(device) for device in load_devices()}

    def prepare(self, entries: list[Entry[DeviceSettings]], file: RulesFile) -> Callable[[], None]:
        from telemetry.models import Device
        from workbench.rules.rows import prepare_named

        return prepare_named(
            Device, self.noun, entries, lambda item: {name: getattr(item, name) for name in _SETTINGS}
        )

    def prune(self, names: list[str], file: RulesFile) -> None:
        from telemetry.models import Device
        from workbench.rules.rows import delete_unused

        delete_unused(Device, "name", names)


@lru_cache(maxsize=1024)
def _resembled_setting(name: str) -> str:
    """Any other key is an attribute, so a slip such as "retierd" would pass unseen."""
    return next(iter(get_close_matches(name.lower(), _SETTINGS, n=1, cutoff=0.84)), "")


def _as_entry(device: DeviceSettings) -> dict[str, Any]:
    attributes = device.attributes
    if any(map(_resembled_setting, attributes)):
        attributes = {"attributes": attributes}
    settings = {"expected_on": list(device.expected_on), "retired": device.retired}
    return attributes | without_defaults(settings, retired=False)


SECTION = Devices()
