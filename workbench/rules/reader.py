"""Reads a rules file. This needs no database."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cacher.engine import Rules
from workbench.rules.nodes import Node
from workbench.rules.section import Entry, Section
from workbench.rules.sections import all_sections
from workbench.rules.yaml_reader import read_yaml


@dataclass(frozen=True)
class RulesFile:
    node: Node
    sections: dict[str, dict[str, Entry[Any]]]  # by the section's key, then by name

    def entries(self, section: str) -> list[Entry[Any]]:
        return list(self.sections.get(section, {}).values())

    def items(self, section: str) -> list[Any]:
        return [entry.item for entry in self.entries(section)]

    @cached_property
    def rules(self) -> Rules:
        """For the engine. Here the file stands alone, so it is an error to use a zone that it lacks."""
        rules = Rules()
        for section in all_sections().values():
            with self.node.at(section.key).locating():
                rules = section.add_to(rules, self)
        return rules


def read_rules_file(path: str | Path) -> RulesFile:
    return read_rules(read_yaml(path))


def read_rules(node: Node) -> RulesFile:
    """The node is a whole file, or the inline `rules` of a rule test."""
    sections = all_sections()
    if node.content is None:
        raise node.error('There are no rules here. Start with "triggers:", or write {} for none.')
    given = node.settings("a rules file", sections)
    file = RulesFile(node, {key: _read(sections[key], given[key]) for key in sections if key in given})
    for key in file.sections:
        with given[key].locating():
            sections[key].check(file)
    return file


def _read(section: Section[Any], parent: Node) -> dict[str, Entry[Any]]:
    entries: dict[str, Entry[Any]] = {}
    for node in parent.mapping().values() if section.by_name else parent.items():
        with node.locating(f'{section.noun} "{node.key}"' if section.by_name else ""):
            for name, item in section.read_entry(node):
                if name in entries:
                    first = entries[name].node.line
                    raise node.error(
                        f'{section.noun} "{name}" is given twice, first on line {first}. Keep one.'
                    )
                entries[name] = Entry(name, item, node)
    return entries
