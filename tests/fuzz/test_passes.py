"""Whatever goes wrong with team b's files, jobs, pods and nodes, team a's plan and records are the same as without it.

Team a follows one script, on nodes of its own. Each seed makes mischief between its steps. FUZZ_SEEDS=START:STOP
chooses the seeds, and a failure shows the mischief.
"""

import os
from functools import cache
from random import Random

import orjson
import pytest

from reconciler.analysis.diff import Side, whole
from reconciler.analysis.forecast import forecast
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.commands.apply import apply
from reconciler.commands.shared.offline import decide_from
from reconciler.git.status.branch import Stored
from reconciler.git.status.layout import from_yaml, to_yaml
from reconciler.git.status.snapshots import Dated
from reconciler.model.objects import BATCH_JOB, JOB_LABEL
from reconciler.model.records import Changes, Status
from reconciler.model.snapshot import Snapshot
from reconciler.model.stored import dump, load
from reconciler.reports.review.json_format import review_json
from reconciler.reports.review.markdown import review_markdown
from reconciler.reports.review.terminal import review_text
from reconciler.reports.set_aside import render_review, render_status
from reconciler.reports.status.records import Forecast, status_json, status_text
from reconciler.service.publishing.dashboard import Commit, PassInputs, dashboard_files
from reconciler.service.publishing.redaction import redact
from tests.fuzz import mischief
from tests.isolation.injection import SECRET
from tests.isolation.teams import declare, two_teams
from tests.support import site, submissions
from tests.support.trees import document
from tests.support.world import World, node, pass_time

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:55").split(":")))[::11]
"""Only some of the seeds, since each costs far more than one of a parser's."""
STEP = 600
"""The seconds between two steps of the script."""


def _world():
    nodes = [node(f"{team}{index}", 8) for team in "ab" for index in range(2)]
    for each in nodes:
        each["metadata"]["labels"] = {"team": each["metadata"]["name"][0]}
    world = two_teams(World(nodes), onRemove="stop")
    world.edit("platform/a", nodeSelector={"team": "a"})
    budget = {"period": "month", "hours": {site.GPU: 10**6}}
    world.edit("platform/b", nodeSelector={"team": "b"}, budget=budget, defaultTimeLimit="1h")
    world.write(
        "platform/data", document("Volume", "data", source={"nfs": {"server": "s", "path": "/"}}, capacity="1Ti")
    )
    return world.write("platform/big", document("Size", "big", resources={site.GPU: 2}))


def _script(world):
    """Team a's steps. It yields after each."""
    metadata = {"name": "settings", "labels": {JOB_LABEL: "train"}}
    world.write("teams/a/settings", {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "1"}})
    declare(world, "a", "train", 4, timeLimit="2h", priority="low")
    declare(world, "a", "prep", runtime="1m")
    declare(world, "a", "sweep", runtime="10m", timeLimit="20m", matrix={"n": [1, 2]}, maxParallel=1)
    declare(world, "a", "long", timeLimit="3h")
    yield
    declare(world.remove("teams/a/prep"), "a", "report", runtime="1m", after=["prep", "sweep"])
    SimulatedApi.create(world.api, BATCH_JOB, submissions.batch("notebook", gpus=1, namespace="a", time_limit="2h"))
    yield
    # A copy that came in the very commit of the removal would rightly be taken for a move.
    apply(world.reconciler)
    declare(world.remove("teams/a/long"), "a", "urgent", 6, timeLimit="1h", priority="high")
    yield


def _step(world):
    """Reconcile, and let time pass. A step that the cluster refuses is no failure here."""
    for seconds in (0, 1, STEP):
        pass_time(world.api, world.clock, seconds)
        world.api.step()
        failures = apply(world.reconciler).failures
        assert all("b/" in str(each) for each in failures), failures
    decision = world.reconciler.decision()
    offline = _published(world, decision)
    return _of_team_a(world, decision), _of_team_a(world, offline)


def _published(world, decision):
    """Store and show all that a pass leaves, and return the decision that the stored snapshot gives."""
    specs, records, now = decision.context.specs, decision.context.records, decision.context.now
    for record in (*records.live.values(), *records.queues.values(), records.summary):
        load(type(record), from_yaml(to_yaml(dump(record))))
    text = orjson.dumps(dump(redact(decision.context.given, specs, records)))
    commit = Commit(
        Stored(None, records), Changes(), records, PassInputs(specs, decision.context.given, now), now, False
    )
    plan = forecast(decision)
    review, status = whole(Side.of(decision, plan)), Status(records, list(records.live.values()))
    shown = [
        text,
        dashboard_files(None, commit),
        render_review(lambda each: orjson.dumps(review_json(each)), review),
        *(render_review(render, review) for render in (review_text, review_markdown)),
        render_status(lambda *each: orjson.dumps(status_json(*each)), status, Forecast(plan)),
        render_status(status_text, status, Forecast(plan)),
    ]
    assert SECRET not in repr(shown)
    return decide_from(specs, Dated(load(Snapshot, orjson.loads(text)), now), records, now).decision


def _of_team_a(world, decision):
    plan, found = forecast(decision), {}
    for name in (*mischief.NAMES_OF_TEAM_A, *(key[2:] for key in decision.context.specs.matrices.get("a/sweep", ()))):
        record, key = world.record(name, "a"), f"a/{name}"
        attempts = record and [(each.start, each.end, each.outcome, each.reason) for each in record.attempts]
        row = plan.jobs.get(key) if key in decision.context.specs.jobs or key in decision.context.records.live else None
        found[key] = row, plan.estimates.get(key), record and (record.phase, record.reason, record.file, attempts)
    queue = next(each for each in plan.queues if each.queue.name == "a")
    diagnostics = [each for each in plan.diagnostics if each.file.startswith(("teams/a/", "platform/a"))]
    return found | {"queue": queue, "diagnostics": diagnostics}


@cache
def _undisturbed():
    world = _world()
    return [_step(world) for _ in _script(world)]


@pytest.mark.parametrize("seed", SEEDS)
def test_team_a_is_not_affected(seed, monkeypatch, contained):
    expected, world, dice = _undisturbed(), _world(), Random(seed)
    maker = mischief.KINDS[seed % len(mischief.KINDS)](world, dice, monkeypatch)
    script = _script(world)
    for index in range(len(expected)):
        maker.act()
        next(script)
        if dice.random() < 0.3:
            world.restart()
        for found, wanted in zip(_step(world), expected[index], strict=True):
            for key in wanted:
                assert found[key] == wanted[key], f"{key} differs after step {index}"
        maker.check()
    if contained and not maker.may_raise:
        raise contained[0]
