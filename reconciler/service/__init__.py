"""The controller: the reconcile pass, and what it needs of Git and the clusters. Start reading at `reconciler.py`.

`specs/` reads the specs, `records/` holds the records, and `publishing/` makes the rest of a status commit. `daemon/`
is the process of `run`, and `subscribers/` reports on its passes. `wiring.py` puts the parts together for a command.
"""
