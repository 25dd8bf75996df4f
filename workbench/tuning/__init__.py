"""Searches a trigger's numbers and hold for those that fire inside labelled stretches of time."""
