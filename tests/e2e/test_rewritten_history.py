"""The history is rewritten, or the repository is moved, and the status branch goes with it. No job runs again."""

import shutil

import pytest

from reconciler.cluster.leader.status_anchor import INDEX
from reconciler.model.objects import CONFIG_MAP, SYSTEM_NAMESPACE
from tests.git.steps import script
from tests.support import eventually
from tests.support.repos import Remote, git
from tests.support.site import call, job, queue


@pytest.fixture
def finished(site):
    """Runs `done` to its end, after which no workload tells of it. Gives the status commit."""
    site.kube.add_node("n1")
    site.push(queue(keepFinished={"succeeded": "0s"}), job("done"))
    site.apply()
    site.finish("done")
    site.apply()
    assert site.uids() == {}
    return site.remote.tip("status")


def lose_every_copy(site):
    site.remote.git("gc", "--prune=now")
    site.wipe()


def move_to_a_new_host(site):
    old, site.remote = site.remote, Remote(site.folder / "new-host")
    shutil.copytree(old.work, site.remote.work, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)
    site.remote.commit({}, "Import")


def as_the_first_release_left_it(site):
    """Its status anchors hold the commit alone."""
    site.kube.delete(CONFIG_MAP, SYSTEM_NAMESPACE, INDEX.name)
    for each in site.kube.list(CONFIG_MAP, SYSTEM_NAMESPACE):
        if "statusCommit" in each["data"]:
            added = dict.fromkeys(each["data"].keys() - {"statusCommit"})
            site.kube.patch(CONFIG_MAP, SYSTEM_NAMESPACE, each["metadata"]["name"], {"data": added})


def with_the_first_releases_rights(site, proxy):
    site.kubeconfig = proxy.kubeconfig
    proxy.fail(403, "GET", r"/configmaps(\?|$)", times=1000)


def assert_refused(site):
    running = site.uids()
    for refused in (site.plan(status=1), site.apply(status=1)):
        assert refused.out == ""
    assert "reconciler apply --accept-loss" in refused.err
    assert (site.remote.tip("status"), site.uids()) == (None, running)


@pytest.mark.parametrize(
    ("copy", "is_old_cluster", "has_old_rights"),
    [("cache", False, False), ("host", False, True), ("host", True, False), ("cache", True, True)],
)
@pytest.mark.long
def test_a_dropped_branch_is_restored_from_a_copy(site, proxy, finished, copy, is_old_cluster, has_old_rights):
    if is_old_cluster:
        as_the_first_release_left_it(site)
    if has_old_rights:
        with_the_first_releases_rights(site, proxy)
    site.remote.squash()
    if copy == "cache":
        site.remote.git("gc", "--prune=now")
    else:
        site.wipe()
    site.push(job("next"))

    assert f"Restored it to status commit {finished[:12]}" in site.apply().err
    site.settle(done="Succeeded", next="Running")
    assert site.starts() == ["done", "next"]


@pytest.mark.long
def test_a_new_pod_restores_the_branch_by_itself(site, finished):
    site.remote.squash()
    site.wipe()
    site.push(job("next"))
    with site.running():
        eventually(lambda: site.workload("next"))
    assert (site.uids().keys(), site.phases()["done"]) == ({"next"}, "Succeeded")


@pytest.mark.parametrize("is_moved", [False, True])
@pytest.mark.long
def test_with_no_copy_nothing_is_done_and_accepting_the_loss_repeats_no_job(site, proxy, finished, is_moved):
    with_the_first_releases_rights(site, proxy)
    site.push(job("runs"))
    site.settle(runs="Running")
    if is_moved:
        move_to_a_new_host(site)
    else:
        site.remote.squash()
    lose_every_copy(site)
    site.push(job("next", after=["done"]))

    assert_refused(site)
    site.apply("--accept-loss")
    site.settle(done="Succeeded", runs="Running", next="Running")
    assert site.starts() == ["done", "next", "runs"]


def test_a_job_that_was_archived_before_the_loss_does_not_run_when_it_is_put_back(site, finished):
    site.push(done=None)
    site.apply()
    site.remote.squash()
    lose_every_copy(site)
    assert_refused(site)

    site.apply("--accept-loss")
    site.push(job("done"))
    assert site.apply().jobs["done"]["action"] == "none"
    site.push(job("done", run=2))
    assert site.apply().jobs["done"]["action"] == "start"


def test_a_run_that_a_rewound_branch_has_lost_is_not_repeated(site, finished):
    site.push(job("done", run=2))
    site.apply()
    site.finish("done", exit_code=0)
    site.apply()
    site.remote.git("update-ref", "refs/heads/status", finished)
    lose_every_copy(site)

    site.apply(status=1)
    site.apply("--accept-loss")
    assert (site.records()["done"]["run"], site.uids(), site.starts()) == (2, {}, ["done", "done"])


def test_an_attempt_that_a_rewound_branch_shows_as_running_is_ended_once_a_later_one_is_seen(site):
    site.kube.add_node("n1")
    site.push(queue(), job("train", retries=1))
    site.settle(train="Running")
    earlier, first = site.remote.tip("status"), site.uids()
    site.finish("train", exit_code=1)
    eventually(lambda: site.apply() and site.uids() not in ({}, first))
    site.remote.git("update-ref", "refs/heads/status", earlier)
    lose_every_copy(site)

    site.apply("--accept-loss")
    assert [each.get("outcome") for each in site.records()["train"]["attempts"]] == ["Lost", None]


@pytest.mark.long
def test_where_the_cluster_remembers_no_runs_every_job_without_a_trace_waits_for_a_higher_run(site, finished):
    as_the_first_release_left_it(site)
    site.remote.squash()
    lose_every_copy(site)
    site.push(job("next"), broken="kind: Job\napiVersion: reconciler.gitops/v1\nmetadata: {name: broken}\n")
    assert_refused(site)
    assert "specs with no errors" in site.apply("--accept-loss", status=1).err

    site.push(broken=None)
    site.apply("--accept-loss")
    assert (site.phases(), site.uids()) == ({"done": "Lost", "next": "Lost"}, {})
    site.push(job("next", run=2))
    site.settle(next="Running")
    assert site.starts() == ["done", "next"]


@pytest.mark.long
def test_a_workload_tells_whose_status_anchor_it_is_where_nothing_else_can(site, proxy, finished):
    site.push(job("runs"))
    site.settle(runs="Running")
    as_the_first_release_left_it(site)
    with_the_first_releases_rights(site, proxy)
    site.remote.squash()
    lose_every_copy(site)

    assert_refused(site)
    site.apply("--accept-loss")
    assert (site.phases(), site.starts()) == ({"done": "Lost", "runs": "Running"}, ["done", "runs"])


def test_an_upgrade_teaches_the_cluster_what_has_run(site, proxy, finished):
    as_the_first_release_left_it(site)
    with_the_first_releases_rights(site, proxy)
    site.apply()
    move_to_a_new_host(site)
    assert_refused(site)
    site.apply("--accept-loss")
    assert site.phases() == {"done": "Succeeded"}


def test_a_new_name_for_the_status_branch_carries_the_records_over_and_one_for_the_installation_is_refused(
    site, finished
):
    site.remote.commit({".reconciler.yaml": "statusBranch: records\ninstallation: other\n"})
    assert "installation is other" in site.apply(status=1).err
    assert site.remote.tip("records") is None

    site.remote.commit({".reconciler.yaml": "statusBranch: records\n"})
    site.apply()
    assert (site.phases(), site.starts()) == ({"done": "Succeeded"}, ["done"])


def test_a_shallow_clone_that_cannot_be_deepened_repeats_no_job(site, proxy, finished):
    site.push(job("next"))
    git(site.folder, "clone", "--depth=1", site.remote.url, "shallow")
    git(site.folder / "shallow", "remote", "remove", "origin")

    def apply():
        return call("apply", site.folder / "shallow", "--kubeconfig", site.kubeconfig)

    assert "has already started ml/done" in apply().err
    as_the_first_release_left_it(site)
    with_the_first_releases_rights(site, proxy)
    assert "its clone is shallow" in apply().err
    assert site.uids() == {}


@pytest.mark.parametrize("is_old_cluster", [False, True])
@pytest.mark.long
def test_an_unrelated_repository_shares_the_cluster(site, finished, is_old_cluster):
    first = site.remote
    if is_old_cluster:
        site.push(job("runs"))
        site.apply()
        as_the_first_release_left_it(site)
    site.remote = Remote(site.folder / "second")
    site.push(queue(), job("theirs"))
    site.settle(theirs="Running")

    site.remote = first
    site.push(job("next"))
    site.settle(done="Succeeded", next="Running")
    assert [site.starts().count(name) for name in ("done", "next", "theirs")] == [1, 1, 1]


def test_another_repositorys_job_of_the_same_name_is_another_job(site, finished):
    site.remote = Remote(site.folder / "second")
    site.push(queue(), job("done", task={"image": "other:1"}))
    site.settle(done="Running")


def test_jobs_that_started_before_the_first_push_are_found_again(site):
    site.kube.add_node("n1")
    site.push(queue(), job("train"))
    script(site.remote.path / "hooks/pre-receive", "exit 1")
    site.apply(status=3)
    running = site.uids()
    (site.remote.path / "hooks/pre-receive").unlink()
    site.remote.squash()
    site.wipe()

    site.settle(train="Running")
    assert site.uids() == running != {}


def test_two_repositories_that_init_wrote_share_the_cluster(site):
    for name in ("one", "two"):
        site.remote = Remote(site.folder / name)
        assert call("init", site.remote.work).status == 0
        site.remote.commit({}, f"Start {name}")
        site.kube.add_node(name)
        site.apply()


@pytest.mark.long
def test_a_status_anchor_that_says_nothing_holds_up_a_new_repository_until_its_own_is_upgraded(site, finished):
    as_the_first_release_left_it(site)
    first, second = site.remote, Remote(site.folder / "second")
    site.remote = second
    site.push(queue(), job("theirs"))
    assert "on that repository first" in site.apply(status=1).err

    site.remote = first
    site.apply()
    site.remote = second
    site.settle(theirs="Running")


@pytest.mark.parametrize(
    "content", [job("done", queue="misspelt"), "apiVersion: reconciler.gitops/v1\nkind: ["], ids=["queue", "syntax"]
)
@pytest.mark.long
def test_a_new_repository_whose_specs_have_errors_is_told_of_those_and_not_to_accept_a_loss(site, finished, content):
    site.remote = Remote(site.folder / "second")
    site.push(queue(namespace="other"), done=content)
    assert site.plan(status=1).json["diagnostics"]
    for refused in (site.apply(status=1), site.apply("--accept-loss", status=1)):
        assert ("done.yaml:" in refused.err, "accept-loss" in refused.err) == (True, False)

    site.push(job("done"))
    assert site.apply().jobs["done"]["action"] == "start"


def test_a_job_that_is_edited_with_the_squash_is_known_by_its_workload(site):
    site.kube.add_node("n1")
    site.push(queue(), job("train"))
    site.settle(train="Running")
    as_the_first_release_left_it(site)
    site.push(job("train", task={"image": "train:2"}))
    site.remote.squash()
    lose_every_copy(site)
    assert_refused(site)


def test_a_new_repository_that_began_as_a_clone_of_another_does_not_take_its_jobs(site):
    site.kube.add_node("n1")
    site.push(queue(onRemove="stop"), job("train"))
    site.settle(train="Running")
    second = Remote(site.folder / "second")
    git(second.work, "fetch", site.remote.url, "status:refs/remotes/template/status")
    second.commit({"a.yaml": queue(onRemove="stop"), "theirs.yaml": job("theirs")})

    done = call("apply", second.work, "--kubeconfig", site.kubeconfig, "--format", "json")
    assert {name: row["action"] for name, row in done.jobs.items()} == {"theirs": "start"}


@pytest.mark.parametrize("is_old_cluster", [False, True])
@pytest.mark.long
def test_a_new_name_for_the_installation_is_no_way_around_lost_records(site, finished, is_old_cluster):
    if is_old_cluster:
        as_the_first_release_left_it(site)
    site.remote.git("update-ref", "-d", "refs/heads/status")
    lose_every_copy(site)
    assert "set `installation`" in site.apply(status=1).err
    site.remote.commit({".reconciler.yaml": "installation: other\n"})
    site.apply(status=1)
    assert site.uids() == {}
