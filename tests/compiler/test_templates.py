"""The input of Helm, Kustomize or another template engine never runs as it stands. Their output does."""

import pytest
import yaml

from reconciler.model.phases import Phase
from reconciler.model.times import HOUR
from tests.support import site
from tests.support.trees import errors, job, load, native, queue
from tests.support.world import World

CHART = "apiVersion: v2\nname: train\nversion: 1.0.0\n"
PLAIN = yaml.safe_dump(native())
LISTS_IT = "resources: [job.yaml]\n"
SETS_A_TAG = "images: [{name: x, newTag: v2}]\n"


def with_image(image):
    return PLAIN.replace("image: x", f"image: {image}")


@pytest.mark.parametrize(
    ("files", "tool"),
    [
        ({"c/Chart.yaml": CHART, "c/templates/job.yaml": with_image('"x:{{ template \\"tag\\" }}"')}, "Helm"),
        ({"Chart.yaml": CHART, "templates/deep/job.yaml": PLAIN}, "Helm"),
        (
            {"c/Chart.yaml": CHART, "c/templates/job.yaml": "{{- range $i := until 3 }}\n" + PLAIN + "{{- end }}"},
            "Helm",
        ),
        ({"job.yaml": with_image("{{ .Values.image }}")}, "Helm"),
        ({"job.yaml": job({"args": ["--lr={{ $.Values.lr | default 1 }}"]})}, "Helm"),
        ({"job.yaml": with_image("{{ image }}")}, "Jinja"),
        ({"job.yaml": "{% for seed in seeds %}\n" + PLAIN + "{% endfor %}\n"}, "Jinja"),
        ({"job.yaml": with_image('"x:{{ tag }}"')}, "Jinja"),
        ({"job.yaml": with_image("x:${TAG}")}, "envsubst"),
        ({"job.yaml": with_image("$(IMAGE)")}, "envsubst"),
        ({"job.yaml": PLAIN.replace("name: train", "name: train-{{ seed }}")}, "Jinja"),
        ({"job.yaml": with_image("x\n        args: [--lr={{ lr }}]")}, "Jinja"),
        ({"k/job.yaml": PLAIN, "k/kustomization.yml": LISTS_IT + SETS_A_TAG}, "Kustomize"),
        ({"job.yaml": PLAIN, "Kustomization": "resources: [./job.yaml]\nnamePrefix: big-\n"}, "Kustomize"),
        ({"base/job.yaml": PLAIN, "base/kustomization.yaml": LISTS_IT}, "Kustomize"),
        ({"k/job.yaml": PLAIN, "k/kustomization.yaml": "patches: [{path: job.yaml}]\n"}, "Kustomize"),
        (
            {
                "common/job.yaml": PLAIN,
                "common/kustomization.yaml": LISTS_IT,
                "large/kustomization.yaml": "resources: [../common/]\n" + SETS_A_TAG,
                ".reconciler.yaml": "ignore: [/large/]\n",
            },
            "Kustomize",
        ),
    ],
)
def test_a_template_is_an_error_that_names_its_tool_and_asks_for_the_output(files, tool):
    specs = load(files)
    (error,) = errors(specs)
    assert (specs.jobs, "job.yaml:" in error, tool in error, "output" in error) == ({}, True, True, True)
    assert "quotes" not in error


@pytest.mark.parametrize(
    "files",
    [
        {"out/train/templates/job.yaml": "---\n# Source: train/templates/job.yaml\n" + PLAIN},
        {"job.yaml": "# Source: a/templates/job.yaml\n" + yaml.safe_dump(job({"args": ["{{ .Values.name }}"]}))},
        {"job.yaml": "# Made from {{ .Values.image }}\n" + PLAIN},
        {"job.yaml": job({"image": "x:${{ matrix.tag }}"}, matrix={"tag": ["v1"]})},
        {"job.yaml": job({"args": ["{{ .Id }}", "{% if a %}{{ b }}", "${HOME}"], "env": {"image": "$IMAGE"}})},
        {"k/job.yaml": PLAIN, "k/kustomization.yaml": LISTS_IT},
        {"job.yaml": PLAIN, "kustomization.yaml": "resources: [other.yaml]\n" + SETS_A_TAG},
        {"ours/job.yaml": PLAIN, "theirs/kustomization.yaml": "resources: [../ours/job.yaml]\n" + SETS_A_TAG},
        {"job.yaml": PLAIN, "Chart.yaml": CHART, "templates/web.yaml": "{{- if .Values.web }}\nkind: Ingress\n"},
    ],
)
def test_output_and_placeholders_that_are_filled_later_run(files):
    specs = load(files)
    assert (len(specs.jobs), errors(specs)) == (1, [])


@pytest.mark.parametrize(
    ("overlay", "jobs"), [("teams/b/large", ["a/train"]), ("teams/a/large", []), ("deploy/x/y", [])]
)
def test_another_teams_overlay_does_not_freeze_the_jobs_that_it_builds_on(overlay, jobs):
    files = {f"{team}.yaml": queue(team, permissions={"paths": [f"teams/{team}/**"]}) for team in "ab"}
    files |= {"q.yaml": queue("other"), "teams/a/job.yaml": PLAIN, "teams/a/kustomization.yaml": LISTS_IT}
    files[f"{overlay}/kustomization.yaml"] = "resources: [../../../teams/a]\n" + SETS_A_TAG
    assert list(load(files).jobs) == jobs


def test_a_workflow_keeps_its_own_placeholders_and_the_advice_to_quote_them():
    workflow = """
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: flow
  labels: {reconciler.gitops/queue: a}
  annotations: {reconciler.gitops/resources: '{"cpu": 1}'}
spec:
  entrypoint: main
  arguments: {parameters: [{name: image, value: x}]}
  templates:
    - name: main
      container:
        image: "{{workflow.parameters.image}}"
"""
    assert list(load({"flow.yaml": workflow}).jobs) == ["a/flow"]
    (error,) = errors(load({"flow.yaml": workflow.replace('"{{', "{{").replace('}}"', "}}")}))
    assert "quotes" in error


@pytest.mark.parametrize(
    ("file", "tool"),
    [("chart/templates/train", ("chart/Chart", CHART)), ("k/job", ("k/kustomization", LISTS_IT + SETS_A_TAG))],
)
@pytest.mark.parametrize("ran_from", ["the same file", "another file"])
def test_a_running_job_that_turns_out_to_be_a_template_is_frozen_until_the_output_takes_over(file, tool, ran_from):
    manifest, first = site.native("train", site.scripted("30d")), file if ran_from == "the same file" else "plain"
    world = World().queue("a", onRemove="stop").write(first, manifest).settle()
    world.move(first, file).write(*tool).advance(HOUR)
    assert (world.phase("train"), len(world.messages("error"))) == (Phase.RUNNING, 1)
    world.write("output", manifest).advance(HOUR)
    assert (world.record("train").file, world.started) == ("output.yaml", [("train", 1)])
