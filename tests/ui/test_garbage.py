"""A server keeps no reading that it has replaced."""

import gc
import time
import weakref
from contextlib import closing
from itertools import count

import pytest

from reconciler.ui.garbage import Sweeper
from reconciler.ui.reader import READ_AGAIN_AFTER, Reader
from tests.support.pages import page


@pytest.mark.long
def test_a_reading_that_pages_were_rendered_from_is_freed_after_the_next(sound_repo):
    clock, sweeper, readings = count(int(time.time()), READ_AGAIN_AFTER), Sweeper(), []
    try:
        with closing(Reader(str(sound_repo), clock=clock.__next__)) as reader:
            for _ in range(3):
                sweeper.after(reader.read())
                page(reader.latest, "index.html")
                readings.append(weakref.ref(reader.latest))
            assert readings[1]() is None and readings[2]() is reader.latest
    finally:
        gc.unfreeze()
