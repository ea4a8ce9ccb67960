"""A mistake in Git stops no running job, and holds up only what it concerns. Every queue here stops removed jobs."""

from reconciler.model.objects import BATCH_JOB, MARK_ANNOTATION
from tests.support.site import job, queue
from tests.support.trees import UNREADABLE


def untouched(site):
    """The UID of each workload that nothing has begun to stop."""
    workloads = (each["metadata"] for each in site.kube.list(BATCH_JOB))
    return {
        meta["name"]: meta["uid"]
        for meta in workloads
        if "deletionTimestamp" not in meta and MARK_ANNOTATION not in meta["annotations"]
    }


def start(site, running, waiting):
    site.kube.add_node("n1")
    site.push(queue(gpus=len(running), onRemove="stop"), *(job(name, priority="high") for name in running))
    site.push(*map(job, waiting))
    site.apply()
    assert untouched(site).keys() == set(running)
    return untouched(site)


def test_a_bad_file_freezes_what_it_declared_and_the_rest_goes_on(site):
    before = start(site, running=["broken", "typo", "vanished"], waiting=["frozen", "sound"])

    site.push(queue(gpus=8, onRemove="stop"), job("typo", run=2, priorty="low"), broken=UNREADABLE, frozen=UNREADABLE)
    site.push(vanished=None, moved=UNREADABLE)
    done = site.apply(status=1)
    errors = {each["file"] for each in done.json["diagnostics"] if each["severity"] == "error"}
    assert errors == {"broken.yaml", "typo.yaml", "frozen.yaml", "moved.yaml"}
    assert (done.jobs["frozen"]["reason"], done.jobs["sound"]["action"]) == ("InvalidSpec", "start")

    site.wipe()
    site.push(job("broken"), job("typo"), job("frozen"))
    assert site.apply(status=1).jobs["frozen"]["action"] == "start"
    assert untouched(site).items() > before.items()

    site.push(moved=None)
    assert site.apply().jobs["vanished"]["action"] == "stop"
    assert untouched(site).keys() == {"broken", "typo", "frozen", "sound"}


def test_bad_settings_an_empty_tree_or_a_broken_queue_remove_nothing(site):
    before = start(site, running=["train"], waiting=["next"])

    mistake = site.push(queue(gpus=8, onRemove="stop"), train=None, **{".reconciler": "ignore: [\n"})
    assert site.apply(status=1).jobs["next"]["action"] == "wait"
    assert untouched(site) == before
    site.remote.revert(mistake)

    mistake = site.push(a=None, train=None, next=None)
    assert site.apply().jobs["next"]["action"] == "wait"
    assert untouched(site) == before
    site.remote.revert(mistake)

    site.push(a="apiVersion: reconciler.gitops/v1\nkind: Queue\nspec: [\n")
    assert site.apply(status=1).jobs["next"]["reason"] == "QuotaExceeded"
    assert untouched(site) == before
