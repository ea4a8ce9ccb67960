"""What a document with a schedule compiles to, and its errors."""

import orjson
import pytest

from reconciler.model.times import parse_instant
from tests.support import site
from tests.support.schedules import HOURLY, cron_job
from tests.support.trees import errors, load

JOB = """\
apiVersion: reconciler.gitops/v1
kind: Job
metadata:
  name: {name}
spec:
  queue: a
  tasks: [{{image: "train:1", replicas: {replicas}}}]
  schedule:
    cron: {cron}
    timeZone: {zone}
"""
CRON_JOB = """\
apiVersion: batch/v1
kind: CronJob
metadata:
  name: tick
  labels: {reconciler.gitops/queue: a}
spec:
  schedule: "@daily"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: "train:1"}]
"""


def compiled(*documents):
    return load({"q.yaml": site.queue("a", 8)} | {f"{number}.yaml": each for number, each in enumerate(documents)})


def typed(name="tick", cron='"0 2 * * *"', zone="UTC", replicas=1):
    return JOB.format(name=name, cron=cron, zone=zone, replicas=replicas)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (typed(cron="61 2 * * *"), 9, '"61 2 * * *" has a wrong minute'),
        (typed(cron="0 2 * *"), 9, "has 4 fields"),
        (typed(cron="0 0 2 * * *"), 9, "has 6 fields"),
        (typed(cron="0 0 30 2 *"), 9, "never fires"),
        (typed(cron="0 0 */31 2 MON#5"), 9, "never fires"),
        (typed(cron="0 0 * * 1#2/2"), 9, "has a wrong day of week"),
        (typed(cron='"@every 1h"'), 9, "is not known"),
        (typed(cron="TZ=UTC 0 2 * * *"), 9, "Put that in timeZone"),
        (typed(cron="0," * 300 + "1 * * * *"), 9, "longer than 500"),
        (typed(cron="0 ${{ matrix.hour }} * * *"), 9, "all trials share their schedule"),
        (typed(zone="Berlin"), 10, 'Did you mean "Europe/Berlin"?'),
        (typed(zone="../../etc/passwd"), 10, "is not a known time zone"),
        (typed(zone="localtime"), 10, "is not a known time zone"),
        (typed(name="n" * 50), 4, "Use at most 49"),
        (typed(name="n" * 48, replicas=2), 4, "Use at most 47"),
        (typed(name="n" * 41) + "  matrix: {seed: [1]}", 4, "Use at most 40"),
        (CRON_JOB.replace("@daily", "0 25 * * *"), 7, "has a wrong hour"),
        (CRON_JOB + "  timeZone: Mars/Olympus", 14, '"Mars/Olympus" is not a known time zone'),
        (CRON_JOB + "  concurrencyPolicy: forbid", 14, 'Did you mean "Forbid"?'),
        (CRON_JOB.replace("Never", "Always"), 12, "restartPolicy"),
        (CRON_JOB.replace("}]", ", securityContext: {privileged: true}}]"), 13, "privileged"),
        (CRON_JOB.replace("batch/v1", "batch/v1beta1"), 1, "apiVersion is batch/v1"),
    ],
)
def test_a_mistake_is_an_error_at_its_line(text, line, words):
    (error,) = errors(compiled(text))
    assert error.startswith(f"0.yaml:{line}:")
    assert words in error


def test_a_schedule_is_no_part_of_the_digest():
    plain, scheduled = (compiled(text).jobs["ml/tick"] for text in (typed().partition("  schedule")[0], typed()))
    assert plain.digest == scheduled.digest


def test_a_time_is_rendered_as_a_job_of_its_name_would_be():
    tasks = [{"image": "train:1", "role": role} for role in ("master", "worker")]
    spec = {"queue": "a", "framework": "pytorch", "tasks": tasks}
    template = compiled(site.job("tick", schedule={"cron": HOURLY}, **spec)).jobs["ml/tick"]
    (plain,) = compiled(site.job("tick-20270104-0200", **spec)).jobs.values()
    assert template.render_at(parse_instant("2027-01-04T02:00")) == plain.renderings


def test_a_native_manifest_takes_its_schedule_from_annotations():
    stated = {"schedule": "@hourly", "time-zone": "Asia/Tokyo", "overlap": "wait"}
    annotations = {f"reconciler.gitops/{key}": value for key, value in stated.items()}
    manifest = site.native("tick", {"labels": {"reconciler.gitops/queue": "a"}, "annotations": annotations})
    schedule = compiled(manifest).jobs["ml/tick"].schedule
    assert (str(schedule.cron), schedule.overlap) == ("0 * * * * Asia/Tokyo", "wait")


def test_an_exported_cron_job_gives_jobs_with_the_labels_of_its_template():
    exported = cron_job() | {"status": {"lastScheduleTime": "2027-01-01T00:00:00Z"}}
    exported["metadata"] |= {"uid": "1", "resourceVersion": "2", "namespace": "ml"}
    exported["spec"]["jobTemplate"]["metadata"] = {"creationTimestamp": None, "labels": {"project": "atlas"}}
    template = compiled(exported).jobs["ml/tick"]
    (job,) = orjson.loads(template.render_at(0)[0].objects)
    assert (job["kind"], job["metadata"]["labels"], template.handover) == ("Job", {"project": "atlas"}, None)


def test_in_a_cron_job_a_day_with_a_step_is_enough_beside_a_weekday():
    cron = compiled(cron_job(schedule="0 0 */10 * MON")).jobs["ml/tick"].schedule.cron
    assert cron.after(parse_instant("2027-01-01")) == parse_instant("2027-01-04")


def test_a_schedule_has_no_companions():
    labels = {"reconciler.gitops/job": "tick"}
    companion = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "labels": labels}}
    (error,) = errors(compiled(typed(), companion))
    assert "cannot share a companion" in error
