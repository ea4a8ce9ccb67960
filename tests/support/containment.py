"""Keeps the product's containment of unforeseen exceptions from hiding a bug from the tests."""

from reconciler.model import containment

_LOG = containment.witness


def raise_what_is_contained(patch):
    """Makes each such exception go on as if nothing caught it. Returns a list of them, as a thread may swallow one."""
    raised = []

    def witness(error, _subject):
        raised.append(error)
        raise error

    patch.setattr(containment, "witness", witness)
    return raised


def note_what_is_contained(patch):
    """Lets the product contain and log them, as it does outside the tests. Returns a list of them."""
    noted = []

    def witness(error, subject):
        noted.append(error)
        _LOG(error, subject)

    patch.setattr(containment, "witness", witness)
    patch.setattr(containment, "_logged", set())
    return noted
