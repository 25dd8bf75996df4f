"""The one step that turns what arrived into a device, a time and values. Start at `reader.py`."""
