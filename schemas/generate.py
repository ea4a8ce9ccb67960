"""Writes the JSON Schemas: `python -m schemas.generate FOLDER`."""

import argparse
import json
from pathlib import Path

from reconciler.reports.review.json_format import plan_schema
from reconciler.specs.kinds import schemas


def published_schemas() -> dict[str, str]:
    """The text of each schema that is kept in `schemas/`, by file name."""
    return {**schemas(), "plan.json": json.dumps(plan_schema(), indent=2) + "\n"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the JSON Schemas of the specs and of a plan.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in published_schemas().items():
        (folder / name).write_text(text, encoding="utf-8")
