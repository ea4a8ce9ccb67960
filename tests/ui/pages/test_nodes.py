"""Nodes says which job holds each GPU, as `nodes --jobs` does, and what is the matter with a node."""

import re
from dataclasses import replace

import pytest

from reconciler.model.node_health import NodeFailure, NodeRecord
from reconciler.model.phases import NodeFault
from reconciler.model.quantities import UNIT
from reconciler.model.snapshot import Taint
from reconciler.ui import addresses
from tests.support.pages import page, part, text_of
from tests.support.site import GPU, call


def _row(html, name):
    return text_of(re.search(rf'<div id="node\.{addresses.slug(name)}".*?</div></div>', html, re.S)[0])


def test_each_node_has_the_jobs_that_the_command_gives(sound, sound_repo):
    nodes = call("nodes", "--jobs", "--offline", "--repo", sound_repo, "--format", "json").json["nodes"]
    html = page(sound, "nodes.html")
    assert sum(len(node["jobs"]) for node in nodes) >= 10
    for node in nodes:
        held = [(job["holds"][GPU], job["id"]) for job in node["jobs"]]
        assert re.findall(r"(\d+) (\w+/\S+)", _row(html, node["name"])) == held
        own = page(sound, addresses.node(node["name"]))
        for job in node["jobs"]:
            assert (job["evictedAt"] or job["timeLimitEndsAt"]) in part(own, "tr", addresses.job_anchor(job["id"]))
    assert "rack r2 h100 3 nodes · 7 of 24 GPUs free" in text_of(html)
    assert "not a device's index" in text_of(html)


def test_a_quarantine_has_its_cause_and_whom_the_node_hurt(rich):
    shown = part(page(rich, "nodes.html"), "li", "trouble.a0")
    assert "2 refused by its kubelet" in shown and "It hurt speech/decode, speech/align" in shown
    assert "speech/flaky" not in shown, "it crashes on every node"
    assert "quarantine: false" in part(page(rich, addresses.node("a0")), "section", "actions")
    assert re.search("firmware maintenance .* a3, a4, a5", part(page(rich, "nodes.html"), "section", "reserved"))


def test_the_worst_node_comes_first_and_each_has_its_command(odd):
    shown = part(page(odd, "nodes.html"), "section", "attention")
    wanted = (
        "east/g1 Down",
        "It hurt ml/stranded",
        "kubectl taint node g1 node.kubernetes.io/out-of-service=nodeshutdown:NoExecute",
        "east/g2 Cordoned",
        "in cluster east: kubectl uncordon g2",
        "east/g3 Drained",
        "reconciler undrain east/g3",
    )
    assert re.search(".*".join(map(re.escape, wanted)), shown)
    assert wanted[-1] in text_of(page(odd, "nodes/attention.html"))


@pytest.mark.parametrize(
    ("number", "name", "shown"),
    [
        (1, "east/g0", "4 ml/beside 2 for other pods 2 free"),
        (1, "east/g2", "8 out of service"),
        (2, "east/loose", "8 free"),
        (2, "east/plain.example.com", "6 CPUs ml/prepare 58 CPUs free"),
        (2, "west/n0", "3 ml/far 1 free"),
    ],
)
def test_every_kind_of_node_is_on_the_page_that_it_links_to(odd, number, name, shown):
    assert _row(page(odd, addresses.nodes(page=number)), name).endswith(shown)
    assert f"{addresses.nodes(page=number)}#node.{addresses.slug(name)}" in page(odd, addresses.node(name))


def test_a_cluster_that_is_out_of_reach_has_nothing_free(odd):
    context = odd.decision.context
    silent = context._replace(snapshot=replace(context.snapshot, outages={"east": "no answer"}))
    decision = odd.decision._replace(context=silent)
    html = page(replace(odd, offline=odd.offline._replace(decision=decision)), "nodes.html")
    assert "The nodes and the jobs of cluster east are not known" in text_of(html)
    assert _row(html, "east/g9").endswith("8 not known")


def test_a_node_that_still_gets_jobs_may_need_attention_too(sound):
    context, summary = sound.decision.context, sound.records.summary
    pressure = Taint(key="node.kubernetes.io/disk-pressure", value="", effect="NoSchedule")
    nodes = {node.name: node for node in context.snapshot.nodes}
    sliced = {**nodes["a4"].allocatable, "nvidia.com/mig-1g.10gb": 28 * UNIT}
    nodes["a4"] = replace(nodes["a4"], taints=(pressure,), allocatable=sliced)
    context = context._replace(snapshot=replace(context.snapshot, nodes=tuple(nodes.values())))
    health = {
        "a0": NodeRecord(quarantine=replace(summary.nodes["a0"].quarantine, suspended=True)),
        "h0": NodeRecord((NodeFailure(sound.now, "speech/align", 1, 1, "speech", NodeFault.REFUSED),)),
    }
    offline = sound.offline._replace(decision=sound.decision._replace(context=context))
    records = replace(sound.records, summary=replace(summary, nodes=health))
    html = page(replace(sound, offline=offline, records=records), "nodes.html")
    assert "Its quarantine is suspended" in part(html, "li", "trouble.a0")
    assert "It still gets jobs. It hurt speech/align" in part(html, "li", "trouble.h0")
    assert "under disk pressure" in part(html, "li", "trouble.a4")
    assert _row(html, "a4").endswith("8 free 28 nvidia.com/mig-1g.10gb free")


def test_with_no_snapshot_the_page_says_how_to_get_one(sound):
    assert "reconciler apply" in page(replace(sound, offline=None, forecast=type(sound.forecast)()), "nodes.html")


def test_an_operator_finds_a_node_and_the_command_that_drains_it(odd_visit, kind_of_site):
    tab = odd_visit.open("nodes/page/2.html")
    tab.get_by_role("searchbox").fill("/g0")
    tab.reload()
    link = tab.get_by_role("search").get_by_role("link", name="east/g0")
    link.wait_for()
    if kind_of_site == "exported":
        assert odd_visit.findings() == []
    assert not odd_visit.scrolls_sideways()
    link.click()
    assert "ml/beside" in tab.locator("#jobs").inner_text()
    assert tab.locator("#actions .command code").first.inner_text() == "reconciler drain east/g0"
