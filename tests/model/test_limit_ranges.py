"""A plan that may make no dry run predicts a LimitRange's refusals as the API server gives them."""

from itertools import product

from reconciler.cluster.observe.limit_ranges import limit_range_view
from reconciler.model.objects import LIMIT_RANGE, POD
from reconciler.workloads.shapes import shape_of
from tests.support import eventually
from tests.support.client import path_of

LIMITS = [
    {"type": "Container", "default": {"cpu": "2"}},
    {"type": "Container", "min": {"cpu": "2"}},
    {"type": "Container", "max": {"cpu": "4"}},
    {"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}},
    {"type": "Pod", "max": {"cpu": "4"}},
    {"type": "Pod", "min": {"cpu": "3"}},
]
RESOURCES = [
    {},
    *({"requests": {"cpu": cpu}} for cpu in "126"),
    *({"limits": {"cpu": cpu}} for cpu in "136"),
    *({"requests": {"cpu": "1"}, "limits": {"cpu": cpu}} for cpu in "23"),
]


def test_the_prediction_is_the_real_servers_answer(kube):
    for index, limit in enumerate(LIMITS):
        namespace = f"limits-{index}"
        manifest = {"metadata": {"name": "limits", "namespace": namespace}, "spec": {"limits": [limit]}}
        kube.add_namespace(namespace)
        kube.create(LIMIT_RANGE, manifest)
        specs = [
            {"containers": [{"name": f"c{i}", "image": "x", "resources": resources} for i in range(count)]}
            for resources, count in product(RESOURCES, (1, 2))
        ]
        predicted = [bool(limit_range_view(manifest).refusal([shape_of(spec)])) for spec in specs]

        def agrees(specs=specs, namespace=namespace, predicted=predicted):
            pods = ({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec} for spec in specs)
            path = f"{path_of(POD, namespace)}?dryRun=All"
            assert [kube.open("POST", path, pod).status >= 400 for pod in pods] == predicted
            return True

        assert eventually(agrees)
        assert len(set(predicted)) == 2
