"""Finds what a queue must allow in a SparkApplication: in its pods, in the operator's own fields and in sparkConf."""

import re

from reconciler.model.objects import Manifest, dig
from reconciler.workloads import restrictions
from reconciler.workloads.kinds.spark.pods import source_of, stated_pod
from reconciler.workloads.kinds.spark.sizing import DRIVER, EXECUTOR
from reconciler.workloads.live import mapping
from reconciler.workloads.privileges import (
    Found,
    metadata_privileges,
    pod_privileges,
    service_type_privileges,
    under,
    volume_privileges,
)

_VOLUME_CONF = re.compile(r"spark\.kubernetes\.\w+\.volumes\.([^.]+)\..*")
_METADATA_CONF = re.compile(r"spark\.kubernetes\.\w+\.(annotation|label)\.(.*)")


def spec_privileges(spec: Manifest) -> Found:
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
    """For one entry of sparkConf, which is judged as the part of a pod that Spark makes of it."""
    if volume := _VOLUME_CONF.fullmatch(key):
        yield from volume_privileges([{volume[1]: {}}])
    if entry := _METADATA_CONF.fullmatch(key):
        yield from metadata_privileges({f"{entry[1]}s": {entry[2]: value}})
