"""Which cluster is chosen, and what a bad kubeconfig is told."""

import os

import pytest

from reconciler.cluster.api import Query
from reconciler.cluster.kubernetes import connect
from reconciler.model.errors import UsageError
from reconciler.model.objects import NODE


def test_with_no_configuration_there_is_no_cluster():
    assert connect(None, None) is None


def test_a_cluster_that_was_asked_for_and_is_missing_is_an_error(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="no such file"):
        connect(tmp_path / "missing", None)
    with pytest.raises(UsageError, match="east"):
        connect(None, "east")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "missing"))
    with pytest.raises(UsageError, match="KUBECONFIG"):
        connect(None, None)


@pytest.mark.parametrize("text", ["", "hunter2", "token: [hunter2", "users: [hunter2]", "current-context: gone"])
def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(UsageError) as error:
        connect(tmp_path / "config", None)
    assert str(tmp_path / "config") in str(error.value)
    assert "hunter2" not in str(error.value)


def test_the_first_file_to_set_the_current_context_wins(kube, tmp_path, monkeypatch):
    (tmp_path / "later").write_text("current-context: other")
    paths = [tmp_path / "missing", kube.kubeconfig, tmp_path / "later"]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
    kube.add_node("a")
    assert [node["metadata"]["name"] for node in connect(None, None).list(Query(NODE)).items] == ["a"]
