"""Turns one file's text into validated documents, with the file and line of each mistake.

`yaml/` reads the text, and `documents/` has a model for each kind. Rules that need several files are the compiler's.
Plug-ins import `fields`, `names`, `problems` and `validation`, so what those offer must stay.
"""
