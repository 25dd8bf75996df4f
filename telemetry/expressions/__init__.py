"""The language of conditions."""

from telemetry.expressions.expression import Expression, parse_expression
from telemetry.expressions.inputs import Input
from telemetry.expressions.reference import Unknown

__all__ = ["Expression", "Input", "Unknown", "parse_expression"]
