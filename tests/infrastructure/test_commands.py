import re

from workbench.management.commands.apply import Command


def test_help_lists_only_the_commands_own_options():
    text = Command().create_parser("tidegate", "apply").format_help()
    assert set(re.findall(r"--[a-z-]+", text)) == {"--help", "--dry-run", "--prune"}
