"""The language of conditions."""

from telemetry.expressions.checking import parse_expression, parse_formula
from telemetry.expressions.expression import Expression
from telemetry.expressions.functions import Kind
from telemetry.expressions.inputs import Input
from telemetry.expressions.reference import Unknown

__all__ = ["Expression", "Input", "Kind", "Unknown", "parse_expression", "parse_formula"]
