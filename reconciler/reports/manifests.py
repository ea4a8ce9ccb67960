"""Manifests as YAML that kubectl reads back to the same values."""

import re

import yaml

from reconciler.model.objects import Manifest

# kubectl takes many bare words and digits for booleans or numbers, so only what starts like a name goes unquoted.
_BARE = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z/][\w./-]*", re.IGNORECASE | re.ASCII)


class _Dumper(yaml.SafeDumper):
    """Writes a value that occurs twice in full each time, with no anchors."""

    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if _BARE.fullmatch(text) else '"')


_Dumper.add_representer(str, _text)


def manifests_yaml(manifests: list[Manifest]) -> str:
    """The manifests as a stream of YAML documents, with no newline at the end."""
    text = yaml.dump_all(manifests, Dumper=_Dumper, width=2**20, sort_keys=False, allow_unicode=True)
    return text.removesuffix("\n")
