"""Reads a rules file. This needs no database."""

from pathlib import Path
from typing import Any

from workbench.rules.nodes import Node
from workbench.rules.section import Entry, RulesFile, Section
from workbench.rules.sections import all_sections
from workbench.rules.yaml_reader import read_yaml


def read_rules_file(path: str | Path) -> RulesFile:
    return read_rules(read_yaml(path))


def read_rules(node: Node) -> RulesFile:
    """The node is a whole file, or the inline `rules` of a rule test."""
    sections = all_sections()
    if node.content is None:
        raise node.error('There are no rules here. Start with "triggers:", or write {} for none.')
    given = node.settings("a rules file", sections)
    entries = {key: _read(sections[key], given[key]) for key in sections if key in given}
    file = RulesFile(node, entries, sections.values())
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
