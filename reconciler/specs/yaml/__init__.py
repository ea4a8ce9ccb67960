"""Reads YAML and JSON as kubectl does, within limits and with lines. Start at `reading.py`."""
