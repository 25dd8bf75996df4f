"""The kinds of generator. Each is a folder; its parts are named here, and imported when first used."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from infrastructure.errors import InputError, suggestion


@dataclass(frozen=True, slots=True)
class Kind:
    label: str
    summary: str
    parse: str  # (settings, Surroundings) -> Config, raising InputError with a path. It accepts `seed`.
    form: str  # a subclass of generators.forms.KindForm
    from_database: str = ""  # (settings) -> Surroundings.resources, for stored generators
    from_file: str = ""  # (settings, folder, items by section) -> Surroundings.resources, for a rules file
    store: str = ""  # (settings, folder) -> the settings to save, for `apply`

    def stored_resources(self, settings: dict[str, Any]) -> Any:
        return resolve_name(self.from_database)(settings) if self.from_database else None

    def file_resources(
        self, settings: dict[str, Any], folder: Path, sections: Mapping[str, list[Any]]
    ) -> Any:
        return resolve_name(self.from_file)(settings, folder, sections) if self.from_file else None

    def settings_to_store(self, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
        return resolve_name(self.store)(settings, folder) if self.store else settings


KINDS = {
    "datagen": Kind(
        "Table or fleet",
        "Rows made column by column, from a CREATE TABLE or a list of columns. Add devices and faults.",
        parse="generators.datagen.config:parse",
        form="generators.datagen.form:DatagenForm",
    ),
    "records": Kind(
        "Asset records",
        "Points of your assets: made up, or read from the cache or from history. On a timer, or on a point.",
        parse="generators.records.runner:RecordsConfig",
        form="generators.records.form:RecordsForm",
        from_database="generators.records.stored:stored_resources",
        from_file="generators.records.resources:file_resources",
    ),
    "script": Kind(
        "Script",
        "A Python class of your own, run in a sandbox.",
        parse="generators.scripts.config:parse",
        form="generators.scripts.form:ScriptForm",
    ),
    "replay": Kind(
        "Replay",
        "A recorded file, sent again at any speed.",
        parse="generators.replay.config:parse",
        form="generators.replay.form:ReplayForm",
        from_database="generators.replay.stored:stored_file",
        from_file="generators.replay.tape:file_beside_rules",
        store="generators.replay.stored:store_file",
    ),
}


def find_kind(name: object) -> Kind:
    if not isinstance(name, str) or name not in KINDS:
        hint = suggestion(str(name), KINDS) or f" The kinds are: {', '.join(KINDS)}."
        raise InputError(f'"{name}" is not a kind of generator.{hint}', "kind")
    return KINDS[name]
