"""Resources that are stated for a whole pod must hold its containers. The API server checks that only for the pod."""

import pytest

from reconciler.model.objects import POD
from tests.support.client import ApiError, path_of
from tests.support.trees import errors, load, native


def container(name, **resources):
    return {"name": name, "image": "x", "resources": {part: {"cpu": cpu} for part, cpu in resources.items()}}


def pod(*containers, init=(), **resources):
    stated = {part: {"cpu": cpu} for part, cpu in resources.items()}
    return {"containers": list(containers), "initContainers": list(init), "resources": stated}


SIDECAR = container("side", requests=1) | {"restartPolicy": "Always"}
PODS = [
    (pod(container("a", limits=6), requests="100m"), False),
    (pod(container("a", requests=1), container("b", requests=1), requests=1), False),
    (pod(container("a", requests=1), container("b", requests=1), limits=1), False),
    (pod(container("a", requests=1, limits=4), limits=2), False),
    (pod(container("a"), init=[SIDECAR, container("i", requests=2)], requests=2), False),
    (pod(container("a", requests=1), init=[container("i", requests=2), SIDECAR], requests=2), True),
    (pod(container("a", requests=1, limits=2), container("b", requests=1, limits=2), limits=2), True),
    (pod(container("a", requests=1), init=[container("i", requests=1, limits=4)], limits=2), True),
    (pod(container("a"), requests=1), True),
]


@pytest.mark.parametrize(("spec", "is_valid"), PODS)
def test_a_pod_that_asks_for_less_than_its_containers_is_an_error(spec, is_valid):
    assert ["cpu" in message for message in errors(load({"j.yaml": native(**spec)}))] == ([] if is_valid else [True])


def test_the_api_server_refuses_the_same_pods(kube):
    def is_taken(spec):
        manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "default"}, "spec": spec}
        try:
            kube.request("POST", f"{path_of(POD, 'default')}?dryRun=All", manifest)
        except ApiError as error:
            assert "resources" in str(error)
            return False
        return True

    assert [is_taken(spec) for spec, _ in PODS] == [is_valid for _, is_valid in PODS]
