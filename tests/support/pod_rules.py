"""Jobs, pods and storage with host ports, anti-affinity and zones."""

from tests.support.site import GPU, job, scripted
from tests.support.world import node

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def zoned(name, zone, gpus=8):
    """A node with a hostname label, in a zone unless that is empty."""
    made = node(name, gpus)
    made["metadata"]["labels"] = {HOST: name} | ({ZONE: zone} if zone else {})
    return made


def port(number=8080, **fields):
    """The part of a pod's spec that takes a host port."""
    return {"containers": [{"name": "main", "ports": [{"containerPort": number, "hostPort": number, **fields}]}]}


def away_from(labels, topology=HOST, **fields):
    """The part of a pod's spec that keeps it away from the pods with these labels."""
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": topology, **fields}
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


def mounting(*claims):
    return {"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]}


def task(pod=None, labels=None, pods=1, gpus=1, **fields):
    template = {"metadata": {"labels": labels or {}}, "spec": pod or {}}
    return {"image": "train:1", "resources": {GPU: gpus}, "replicas": pods, "podTemplate": template, **fields}


def ruled(name, pod=None, labels=None, pods=1, gpus=1, runtime="1h", **spec):
    """A Job whose pods have these labels, and `pod` in their spec."""
    return job(name, task=task(pod, labels, pods, gpus), metadata=scripted(runtime), **spec)


def outsider(name, on, pod=None, labels=None, namespace="ml"):
    """A running pod that belongs to no job, and requests nothing."""
    spec = {"containers": [{"name": "main"}], "nodeName": on, **(pod or {})}
    spec["containers"] = [{"image": "agent:1", **each} for each in spec["containers"]]
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": "Running"}}


def in_zone(*zones):
    """The part of a volume's spec that keeps it to these zones."""
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": list(zones)}]}
    return {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}


def storage(name, volume=None, labels=None, namespace="ml"):
    """A PersistentVolume with `volume` in its spec, and the claim that names it."""
    both = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    source = {"csi": {"driver": "disk.example.com", "volumeHandle": name}, "capacity": {"storage": "1Gi"}}
    return [
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": f"pv-{name}", "labels": labels or {}},
            "spec": {**both, **source, **(volume or {})},
        },
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": name, "namespace": namespace},
            "spec": {**both, "volumeName": f"pv-{name}", "resources": {"requests": {"storage": "1Gi"}}},
        },
    ]
