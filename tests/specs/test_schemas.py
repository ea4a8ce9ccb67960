"""The published JSON Schemas are current, and take what the reconciler takes."""

import json

import jsonschema
import pytest

from reconciler.specs.kinds import schemas
from reconciler.specs.yaml.reading import read
from schemas.generate import published_schemas
from tests.support import ROOT
from tests.support.trees import API, job

SCHEMAS = {name: json.loads(text) for name, text in schemas().items()}


def test_the_published_schemas_are_current():
    published = {path.name: path.read_text() for path in (ROOT / "schemas").glob("*.json")}
    assert published == published_schemas(), "run: python -m schemas.generate schemas"


def test_the_job_schema_takes_numbers_in_args_and_env_and_refuses_unknown_fields():
    jsonschema.validate(job({"args": [3.1], "env": {"N": 1, "AMP": True}}, priority="HIGH"), SCHEMAS["job.json"])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(job(priorty=1), SCHEMAS["job.json"])


def test_the_example_repository_fits_the_schemas():
    kinds = set()
    for path in (ROOT / "examples/repo").rglob("*.yaml"):
        for document in read(path.name, path.read_bytes()).documents:
            if path.name == ".reconciler.yaml" or document.value.get("apiVersion") == API:
                kinds.add(kind := document.value.get("kind", "Settings"))
                jsonschema.validate(document.value, SCHEMAS[f"{kind.lower()}.json"])
    assert kinds >= {"Job", "Queue"}
