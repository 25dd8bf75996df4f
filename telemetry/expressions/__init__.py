"""The language of conditions."""

from telemetry.expressions.expression import Expression, parse_expression
from telemetry.expressions.reference import Unknown

__all__ = ["Expression", "Unknown", "parse_expression"]
