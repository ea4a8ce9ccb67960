"""Reads a Spark role as a pod template, writes changes back, and finds what a queue must allow in those pods.

A role describes its pod either in `template` or in fields that the operator's webhook applies. Changes go back to
whichever it uses, since a field would override the template.
"""

import re

from reconciler.model.objects import Manifest, dig
from reconciler.specs.problems import Invalid, Path, Problem
from reconciler.workloads.kinds.spark.sizing import DRIVER, EXECUTOR, Sizing
from reconciler.workloads.live import mapping, maps, readable, text
from reconciler.workloads.merging import merge, within
from reconciler.workloads.permissions import restrictions
from reconciler.workloads.permissions.privileges import (
    Found,
    metadata_privileges,
    pod_privileges,
    service_type_privileges,
    under,
    volume_privileges,
)

POD_FIELDS = {
    "affinity": "affinity",
    "dnsConfig": "dnsConfig",
    "hostAliases": "hostAliases",
    "hostNetwork": "hostNetwork",
    "initContainers": "initContainers",
    "nodeSelector": "nodeSelector",
    "priorityClassName": "priorityClassName",
    "schedulerName": "schedulerName",
    "securityContext": "podSecurityContext",
    "shareProcessNamespace": "shareProcessNamespace",
    "terminationGracePeriodSeconds": "terminationGracePeriodSeconds",
    "tolerations": "tolerations",
}
"""A pod's fields, each with its name in a role."""
CONTAINER_FIELDS = ("env", "envFrom", "lifecycle", "securityContext", "volumeMounts")
"""The fields that the main container and a role have under one name."""
_METADATA = ("labels", "annotations")
_SPARKS_OWN = ("name", "image", "resources", "restartPolicy")
"""The fields that Spark sets itself, so that changes to them are not written back."""

_VOLUME_CONF = re.compile(r"spark\.kubernetes\.\w+\.volumes\.([^.]+)\..*")
_METADATA_CONF = re.compile(r"spark\.kubernetes\.\w+\.(annotation|label)\.(.*)")


def _conf_under(spec: Manifest, prefix: str) -> Manifest:
    """The entries of sparkConf whose keys have a prefix, without that prefix."""
    conf = mapping(spec.get("sparkConf"))
    return {key.removeprefix(prefix): value for key, value in conf.items() if key.startswith(prefix)}


def metadata_keys_in_conf(spec: Manifest, role: str) -> set[str]:
    """The keys of the labels and annotations that sparkConf gives to a role's pods."""
    return {key for part in ("label", "annotation") for key in _conf_under(spec, f"spark.kubernetes.{role}.{part}.")}


def stated_pod(spec: Manifest, role: str) -> Manifest:
    """The pod as the role states it, unchecked."""
    own = mapping(spec.get(role))
    if own.get("template") is not None:
        return mapping(own["template"])
    main = {"name": f"spark-kubernetes-{role}"} | {field: own[field] for field in CONTAINER_FIELDS if field in own}
    pod = {key: own[field] for key, field in POD_FIELDS.items() if field in own}
    return {"spec": pod | {"containers": [main, *maps(own.get("sidecars"))], "volumes": maps(spec.get("volumes"))}}


def source_of(spec: Manifest, role: str, path: Path) -> Path:
    """Where in the spec a place in `stated_pod` comes from."""
    if dig(spec, role, "template") is not None:
        return (role, "template", *path)
    match path[1:]:
        case ("volumes", *_):
            return path[1:]
        case ("containers", 0, *rest):
            return (role, *rest)
        case ("containers", int(index), *rest):
            return (role, "sidecars", index - 1, *rest)
        case (str(key), *rest):
            return (role, POD_FIELDS.get(key, key), *rest)
    return (role,)


def pod_of(spec: Manifest, role: str) -> Manifest:
    """The pod that Spark and the operator make of a role, with Spark's container first."""
    own, stated, name = mapping(spec.get(role)), stated_pod(spec, role), f"spark-kubernetes-{role}"
    pod, conf = readable(stated.get("spec")), mapping(spec.get("sparkConf"))
    main, *others = sorted(pod.get("containers") or [{}], key=lambda container: container.get("name") != name)
    images = (
        own.get("image"),
        spec.get("image"),
        conf.get(f"spark.kubernetes.{role}.container.image"),
        conf.get("spark.kubernetes.container.image"),
        main.get("image"),
    )
    sparks = {"image": next(filter(None, map(text, images)), ""), "resources": Sizing(spec).resources(role)}
    pod |= {"containers": [merge({"name": name} | main, sparks), *others], "restartPolicy": "Never"}
    selector = (
        pod.get("nodeSelector", {})
        | _conf_under(spec, "spark.kubernetes.node.selector.")
        | mapping(spec.get("nodeSelector"))
        | _conf_under(spec, f"spark.kubernetes.{role}.node.selector.")
        | mapping(own.get("nodeSelector"))
    )
    if selector:
        pod["nodeSelector"] = selector
    account = own.get("serviceAccount") or conf.get(f"spark.kubernetes.authenticate.{role}.serviceAccountName")
    if account:
        pod["serviceAccountName"] = account
    metadata = {part: mapping(dig(stated, "metadata", part)) | mapping(own.get(part)) for part in _METADATA}
    return {"metadata": metadata, "spec": pod}


def carry_selectors(spec: Manifest, before: list[Manifest], after: list[Manifest]) -> None:
    """Give each role a node selector of its own, unless the pods of both have only gained the same labels.

    The spec's selector is for both roles, and the operator refuses it beside a role's own, so it moves into the roles.
    `before` and `after` hold the driver's pod and the executors'.
    """
    old, new = ([mapping(pod["spec"].get("nodeSelector")) for pod in pods] for pods in (before, after))
    gained = [now.items() - was.items() for was, now in zip(old, new, strict=True)]
    if gained[0] == gained[1] and all(was.items() <= now.items() for was, now in zip(old, new, strict=True)):
        return
    spec.pop("nodeSelector", None)
    for role, selector in zip((DRIVER, EXECUTOR), new, strict=True):
        has_template = dig(spec, role, "template") is not None
        holder = within(spec, role, "template", "spec") if has_template else within(spec, role)
        if selector or holder.get("nodeSelector"):
            holder["nodeSelector"] = selector
    for was, now in zip(before, after, strict=True):
        if "nodeSelector" in now["spec"]:
            was["spec"]["nodeSelector"] = now["spec"]["nodeSelector"]


def carry_back(spec: Manifest, role: str, before: Manifest, after: Manifest) -> None:
    """Write the changes that were made to a role's pod back into the spec.

    Raises Invalid for a change that the role's fields cannot hold.
    """
    own = spec[role]
    for part in _METADATA:
        if after["metadata"].get(part) != before["metadata"][part]:
            own[part] = after["metadata"][part]
    if own.get("template") is not None:
        own["template"] = after
        return
    (main, *sidecars), old = after["spec"]["containers"], before["spec"]
    if sidecars:
        own["sidecars"] = sidecars
    for key, value in main.items():
        if key in CONTAINER_FIELDS:
            own[key] = value
        elif key == "imagePullPolicy":
            spec.setdefault(key, value)
        elif key not in _SPARKS_OWN:
            raise _no_field(role, key)
    for key, value in after["spec"].items():
        if key not in ("containers", *_SPARKS_OWN) and value != old.get(key):
            _carry_field(spec, role, key, value, old)


def _carry_field(spec: Manifest, role: str, key: str, value: object, old: Manifest) -> None:
    if key == "nodeSelector" and not any(spec[each].get(key) for each in (DRIVER, EXECUTOR)):
        # This one needs no webhook. The operator refuses it beside a role's own.
        spec[key] = {k: v for k, v in mapping(value).items() if k not in old.get(key, {})} | spec.get(key, {})
    elif key in POD_FIELDS:
        spec[role][POD_FIELDS[key]] = value
    elif key == "serviceAccountName":
        spec[role]["serviceAccount"] = value
    elif key == "volumes":
        spec[key] = value
    elif key == "imagePullSecrets":
        spec[key] = list(dict.fromkeys([*spec.get(key, ()), *(text(secret.get("name")) for secret in maps(value))]))
    else:
        raise _no_field(role, key)


def _no_field(role: str, key: str) -> Invalid:
    message = f"its podDefaults set {key}, for which Spark's {role} has no field. Describe the pod in {role}.template"
    return Invalid([Problem(("spec", role), message)])


def spec_privileges(spec: Manifest) -> Found:
    """What a queue must allow in a SparkApplication: in its pods, in the operator's own fields and in sparkConf."""
    yield from under(("volumes",), volume_privileges(spec.get("volumes")))
    for role in (DRIVER, EXECUTOR):
        yield from _role_privileges(spec, role)
    for key, value in mapping(spec.get("sparkConf")).items():
        for restriction, _ in _conf_privileges(key, value):
            yield restriction, ("sparkConf", key)
    if dig(spec, "batchSchedulerOptions", "priorityClassName"):
        yield restrictions.PRIORITY_CLASS, ("batchSchedulerOptions", "priorityClassName")
    yield from under(("sparkUIOptions",), service_type_privileges(spec.get("sparkUIOptions"), "serviceType"))
    for path in (("sparkUIOptions", "ingressAnnotations"), ("sparkUIOptions", "ingressTLS"), ("driverIngressOptions",)):
        if dig(spec, *path):
            yield restrictions.INGRESS, path


def _role_privileges(spec: Manifest, role: str) -> Found:
    for restriction, path in pod_privileges(stated_pod(spec, role)):
        yield restriction, source_of(spec, role, path)
    yield from under((role,), metadata_privileges(spec.get(role)))


def _conf_privileges(key: str, value: object) -> Found:
    """What is restricted in one entry of sparkConf, which is judged as the part of a pod that Spark makes of it."""
    if volume := _VOLUME_CONF.fullmatch(key):
        yield from volume_privileges([{volume[1]: {}}])
    if entry := _METADATA_CONF.fullmatch(key):
        yield from metadata_privileges({f"{entry[1]}s": {entry[2]: value}})
