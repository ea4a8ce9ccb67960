"""Turns plans, records and simulations into text, Markdown, JSON, CSV and charts.

It reads and prints nothing itself.
"""
