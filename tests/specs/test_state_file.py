"""A state file is read by the reader of specs, whatever its size and however it was saved."""

import json

import pytest
import yaml

from reconciler.model.errors import UsageError
from reconciler.model.specs import MAX_FILE_BYTES
from reconciler.service.state_file import load_state

NODE = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n0", "annotations": {"site": "Z\u00fcrich"}}}


@pytest.mark.parametrize("dump", [lambda value: json.dumps(value, indent=4, ensure_ascii=False), yaml.safe_dump])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_node_list_saved_on_windows_gives_its_nodes(tmp_path, dump, encoding):
    text = dump({"apiVersion": "v1", "kind": "NodeList", "items": [{"metadata": NODE["metadata"]}]})
    (tmp_path / "state").write_text(text, encoding, newline="\r\n")
    assert load_state(tmp_path / "state") == [NODE]


@pytest.mark.parametrize("padding", [0, MAX_FILE_BYTES])
def test_scalars_mean_the_same_in_a_file_of_any_size(tmp_path, padding):
    text = f"#{'-' * padding}\n{yaml.safe_dump(NODE)}spec: {{unschedulable: y, at: 12:30, size: 1e3}}\n"
    (tmp_path / "state").write_text(text)
    assert load_state(tmp_path / "state")[0]["spec"] == {"unschedulable": True, "at": "12:30", "size": 1000}


def test_json_that_breaks_off_is_refused_at_its_last_line(tmp_path):
    (tmp_path / "state.json").write_text('{\n  "kind": "List",\n  "items": [')
    with pytest.raises(UsageError, match=r"state\.json:3: not valid YAML or JSON"):
        load_state(tmp_path / "state.json")
