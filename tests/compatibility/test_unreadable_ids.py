"""The status branch stores an id for each file that cannot be read. With another, it would count as changed."""

import hashlib

import pytest

from reconciler.git.specs import trees

AS_RELEASED = {
    "BAD_NAME": "the file's name is not UTF-8. Rename it",
    "BROKEN_LINK": "the link does not lead to a file. Mend it or remove it",
    "IN_LFS": "the file is kept in Git LFS, which is not read. Commit the file itself, or list it under `ignore`",
    "OUTWARD_LINK": "the link leads out of the specs' folder, so it is not followed. Put the file itself here",
    "TOO_LARGE": "the file is larger than 16 MiB. Split it, or list it under `ignore`",
}


@pytest.mark.parametrize("name", AS_RELEASED)
def test_rewording_a_message_keeps_the_stored_id(name):
    assert trees.blob_id(getattr(trees, name)) == hashlib.sha1(AS_RELEASED[name].encode()).hexdigest()
