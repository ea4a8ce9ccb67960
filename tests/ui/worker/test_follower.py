"""The worker reads the loop's clone, and neither asks the remote nor writes a file."""

from contextlib import closing

import pytest

from reconciler.model.errors import Unreachable
from reconciler.service.daemon.pages import CloneState
from reconciler.ui.reader import Reader
from reconciler.ui.reading import Options
from reconciler.ui.site import all_addresses, respond
from reconciler.ui.worker.follower import Follower


def test_it_shows_what_another_has_fetched_and_leaves_the_cache_as_it_is(own_repo, tmp_path, monkeypatch):
    cache, url = tmp_path / "cache", own_repo.as_uri()
    monkeypatch.setenv("RECONCILER_CACHE", str(cache))
    with closing(Reader(url)) as reader:
        fetched = reader.read()
    own_repo.rename(tmp_path / "away")

    def files():
        return {path: path.stat().st_mtime_ns for path in cache.rglob("*")}

    before = files()
    with closing(Follower(url, None, CloneState(simulated=False, fetched_at=1, outage=False))) as follower:
        reading = follower.read()
        assert (reading.commit, reading.outage, reading.failure) == (fetched.commit, None, None)
        jobs = [address for address in all_addresses(reading, Options()) if address.startswith("job/")]
        assert {respond(reading, address, Options()).status for address in jobs} == {200}
        follower._clone.note_failed_read()
        with pytest.raises(Unreachable, match="has yet to fetch"):
            follower._source.fetch()
    assert files() == before
