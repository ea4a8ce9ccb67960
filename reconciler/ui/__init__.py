"""Read-only web pages of a repository, from Git alone.

    Git ─► reader.py ─► Reading ─► site.respond(reading, address, options) ─► server.py, or export.py

A page is a module in `pages/`, with a template in `templates/`. `addresses.py` says where each one lies.
"""
