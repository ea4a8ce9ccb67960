"""The values that `reports` turns into text, and that packages which it may not import have to build."""
