"""Decides which declaration keeps a name that is declared more than once.

The file that owns the name keeps it. That is usually the file in its record, so a copy cannot take over a running job.
"""

from collections.abc import Sequence

from reconciler.compiler.declarations import AnyDeclaration, Declaration, Files
from reconciler.model.diagnostics import Diagnostic, error


def choose(
    subject: str, declarations: Sequence[AnyDeclaration], owning_file: str
) -> tuple[AnyDeclaration | None, list[Diagnostic]]:
    """The only declaration, or else the only one in the owning file, and an error for each of the others."""
    if len(declarations) == 1:
        return declarations[0], []
    owned = [each for each in declarations if each.file == owning_file]
    chosen = owned[0] if len(owned) == 1 else None
    errors = []
    for declaration in declarations:
        if declaration is not chosen:
            other = chosen or declarations[1 if declaration is declarations[0] else 0]
            message = f"{subject} is also declared at {other.file}:{other.line}. Rename or remove one of them"
            errors.append(error(declaration.file, declaration.line, message))
    return chosen, errors


def unreadable_owner_errors(
    subject: str, declarations: Sequence[Declaration], owning_file: str, files: Files
) -> list[Diagnostic]:
    """An error for each declaration, if all lie outside an unreadable owning file, which may hold a duplicate."""
    owner = files.get(owning_file)
    if owner is None or not owner.unreadable or any(each.file == owning_file for each in declarations):
        return []
    message = f"{subject} belongs to {owning_file}, which cannot be read. Fix that file first"
    return [error(each.file, each.line, message) for each in declarations]
