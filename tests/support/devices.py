"""The objects of Dynamic Resource Allocation, as drivers and users write them."""

from reconciler.model.claims import CLAIM_TEMPLATE, RESOURCE_API, RESOURCE_CLAIM
from reconciler.model.devices import DEVICE_CLASS, RESOURCE_SLICE
from reconciler.model.objects import HOSTNAME_LABEL, JOB_LABEL
from tests.support import site
from tests.support.site import GPU
from tests.support.world import node

DRIVER = "gpu.example.com"
KINDS = {kind.kind: kind for kind in (DEVICE_CLASS, RESOURCE_SLICE, CLAIM_TEMPLATE, RESOURCE_CLAIM)}
LARGE = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('80Gi')) >= 0"
"""A selector that the devices of `gpu` meet by default."""


def _object(kind, name, spec, **metadata):
    return {"apiVersion": RESOURCE_API, "kind": kind.kind, "metadata": {"name": name, **metadata}, "spec": spec}


def _selectors(expressions):
    return {"selectors": [{"cel": {"expression": each}} for each in expressions]} if expressions else {}


def device_class(name=DRIVER, resource=GPU, selector=f"device.driver == '{DRIVER}'", **metadata):
    named = {"extendedResourceName": resource} if resource else {}
    return _object(DEVICE_CLASS, name, _selectors([selector]) | named, **metadata)


def gpu(index, memory="80Gi", attributes=None, **fields):
    """A device. Each of `attributes` is a text or a number."""
    typed = {key: {"int" if isinstance(v, int) else "string": v} for key, v in (attributes or {}).items()}
    return {"name": f"gpu-{index}", "attributes": typed, "capacity": {"memory": {"value": memory}}, **fields}


def resource_slice(node_name, devices, name=None, driver=DRIVER, generation=1, slices=1, **spec):
    """A slice of the pool that is named after the node. `devices` is a list of them, or a number of GPUs."""
    devices = list(map(gpu, range(devices))) if isinstance(devices, int) else devices
    pool = {"name": node_name or "shared", "generation": generation, "resourceSliceCount": slices}
    where = {"nodeName": node_name} if node_name else {"allNodes": True}
    spec = {"driver": driver, "pool": pool, "devices": devices, **where, **spec}
    return _object(RESOURCE_SLICE, name or f"{pool['name']}-{driver}", spec)


def request(count=1, *selectors, of=DRIVER, **fields):
    """What goes under `exactly`. A count of None asks for all."""
    amount = {"count": count} if count else {"allocationMode": "All"}
    return {"deviceClassName": of, **amount, **_selectors(selectors), **fields}


def claim_spec(*requests, constraints=()):
    """The spec of a claim. A request that is a list stands for `firstAvailable`."""
    entries = [
        {"firstAvailable": [one | {"name": f"a{n}"} for n, one in enumerate(each)]}
        if isinstance(each, list)
        else {"exactly": each}
        for each in requests or [request()]
    ]
    devices = {"requests": [{"name": f"r{n}", **each} for n, each in enumerate(entries)]}
    return {"devices": devices | ({"constraints": list(constraints)} if constraints else {})}


def template(name, *requests, namespace="ml", **options):
    return _object(CLAIM_TEMPLATE, name, {"spec": claim_spec(*requests, **options)}, namespace=namespace)


def claim(name, *requests, namespace="ml", holds=(), **metadata):
    """A ResourceClaim. `holds` has the node and the index of each device that it is allocated."""
    results = [{"request": "r0", "driver": DRIVER, "pool": pool, "device": f"gpu-{index}"} for pool, index in holds]
    status = {"status": {"allocation": {"devices": {"results": results}}}} if holds else {}
    return _object(RESOURCE_CLAIM, name, claim_spec(*requests), namespace=namespace, **metadata) | status


def companion(manifest, job):
    """A claim or a template as it is committed for a job."""
    return manifest | {"metadata": {"name": manifest["metadata"]["name"], "labels": {JOB_LABEL: job}}}


def pod_claims(name, shared=False):
    """The part of a pod spec that names a template, or a shared claim."""
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName" if shared else "resourceClaimTemplateName": name}]}


def claiming(name, source, replicas=1, shared=False, runtime=None, **spec):
    """A Job whose pods ask for devices only through the template or the claim `source`."""
    container = {"name": "main", "resources": {"claims": [{"name": "gpu"}]}}
    pod = {"spec": pod_claims(source, shared) | {"containers": [container]}}
    task = {"resources": {"cpu": 1}, "replicas": replicas, "podTemplate": pod}
    return site.job(name, task=task, metadata=runtime and site.scripted(runtime), **spec)


def dra_node(name, devices, gpus=0, **labels):
    """A node and the slice with its devices. `gpus` are those that a device plug-in lists."""
    manifest = node(name, gpus)
    manifest["metadata"]["labels"] = {HOSTNAME_LABEL: name, **labels}
    return [manifest, *([resource_slice(name, devices)] if devices else [])]
