"""`status --queue` shows that part of the tree, and nothing of other teams."""

from tests.support.repos import Remote
from tests.support.site import call, job, queue


def test_only_the_queues_asked_for_are_listed_with_their_own_problems(tmp_path):
    remote = Remote(tmp_path)
    queues = [queue("org"), queue("a", parent="org"), queue("other")]
    jobs = [job("mine", timeLimit="1h"), job("theirs", queue="other", timeLimit="1h")]
    remote.commit({f"{each['metadata']['name']}.yaml": each for each in (*queues, *jobs)})
    call("apply", remote.work)
    edited = {"mine.yaml": job("mine", 2), "theirs.yaml": job("theirs", 2, queue="other")}
    remote.commit(edited | {"new.yaml": job("new", priority="soon")})
    call("apply", remote.work)

    def shown(*flags):
        result = call("status", remote.work, "--format", "json", *flags).json
        files = {each["file"] for each in result["diagnostics"]} - {".reconciler.yaml"}
        return [each["name"] for each in result["queues"]], sorted(files)

    assert shown() == (["a", "org", "other"], ["mine.yaml", "new.yaml", "theirs.yaml"])
    # Nothing tells whose the new file is.
    assert shown("--queue", "org") == (["a", "org"], ["mine.yaml", "new.yaml"])
    assert shown("--queue", "a", "--phase", "failed") == (["a"], ["mine.yaml", "new.yaml"])
    text = call("status", remote.work, "--queue", "a").out
    assert "other" not in text
    assert "theirs" not in text
