"""JSON Schemas for editors and linters, made from the same models that check the specs."""

import json

from reconciler.specs.documents.settings import SettingsDocument
from reconciler.specs.kinds import DOCUMENTS


def schemas() -> dict[str, str]:
    """The text of each schema, by file name."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{kind.lower()}.json": json.dumps(dialect | model.model_json_schema() | {"title": kind}, indent=2) + "\n"
        for kind, model in (DOCUMENTS | {"Settings": SettingsDocument}).items()
    }
