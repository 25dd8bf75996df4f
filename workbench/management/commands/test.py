import sys
from argparse import ArgumentParser
from typing import Any

from infrastructure.commands import TidegateCommand


class Command(TidegateCommand):
    help = "Runs rule tests. The exit status is 1 if one fails, and 2 if a file has a mistake."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", nargs="+", metavar="FILE", help="a YAML list of rule tests")

    def handle(self, *args: Any, files: list[str], **options: Any) -> None:
        from workbench.rule_tests.comparing import run_test
        from workbench.rule_tests.reading import read_tests_file
        from workbench.rule_tests.report import report_lines

        tests = [test for file in files for test in read_tests_file(file)]
        failed = 0
        for outcome in map(run_test, tests):
            failed += not outcome.passed
            self.stdout.write("\n".join(report_lines(outcome)))
        self.stdout.write(f"\n{len(tests) - failed} passed" + (f", {failed} failed" if failed else ""))
        if failed:
            sys.exit(1)
