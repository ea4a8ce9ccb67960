"""The Spark operator's SparkApplication.

`application` is the adapter, `pods` reads and edits its pods, and `sizing` works out their number and resources.
"""
