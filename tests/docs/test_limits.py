"""The limits in the docs are those of the code."""

from pathlib import Path

from reconciler.compiler.limits.footprint import FILE_LIMITS
from reconciler.compiler.limits.teams import TEAM_LIMITS


def test_each_limit_of_a_file_and_a_team_is_stated():
    lines = (Path(__file__).parents[2] / "docs" / "specs.md").read_text().partition("\n## Limits\n")[2].splitlines()
    for measure in TEAM_LIMITS._fields:
        (row,) = (line for line in lines if line.startswith(f"| {measure.capitalize()}"))
        of_file, of_team = (each.amount(measure).removesuffix(f" {measure}") for each in (FILE_LIMITS, TEAM_LIMITS))
        assert [cell.strip() for cell in row.split("|")[2:4]] == ["" if measure == "files" else of_file, of_team]
