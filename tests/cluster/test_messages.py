"""What a real API server says is cut to field and reason."""

import pytest

from reconciler.cluster.api import Query, Rejected
from reconciler.cluster.kubernetes import connect
from reconciler.cluster.messages import safe_event_message, safe_message
from reconciler.model.objects import BATCH_JOB, EVENT, NAMESPACE, POD
from tests.support import eventually
from tests.support.client import write_kubeconfig
from tests.support.control_plane import RESOURCE_QUOTA

SECRET = "hunter2"


def job(pod=None, **container):
    containers = [{"name": "main", "image": "train", "args": [SECRET], **container}]
    template = {"spec": {"restartPolicy": "Never", "containers": containers, **(pod or {})}}
    meta = {"name": "train", "namespace": "default"}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": meta, "spec": {"template": template}}


def failed_create(kube):
    events = eventually(lambda: [each for each in kube.list(EVENT) if each["reason"] == "FailedCreate"])
    return safe_event_message(events[0]["message"])


@pytest.mark.parametrize(
    ("container", "kept"),
    [
        ({"imagee": "x"}, 'unknown field "spec.template.spec.containers[0].imagee"'),
        ({"command": SECRET}, "containers.command: expected []string, not string"),
        ({"env": [{"name": f"A={SECRET}"}]}, "env[0].name: Invalid value"),
        ({"resources": {"limits": {"cpu": SECRET}}}, "quantity"),
        ({"image": ""}, "image: Required value"),
    ],
)
def test_a_refusal_keeps_the_field_and_drops_the_value(kube, container, kept):
    with pytest.raises(Rejected) as refusal:
        connect(kube.kubeconfig, None).create(BATCH_JOB, job(**container))
    assert kept in str(refusal.value)
    assert SECRET not in str(refusal.value)


def test_a_missing_right_is_named(kube, tmp_path):
    guest = write_kubeconfig(tmp_path / "config", kube.url, {"token": kube.guest_token}, kube.authority)
    with pytest.raises(Rejected, match='User "guest" cannot list resource "pods"'):
        connect(guest, None).list(Query(POD))


def test_a_missing_service_account_is_named(kube):
    kube.create(BATCH_JOB, job({"serviceAccountName": "trainer"}))
    assert 'serviceaccount "trainer" not found' in failed_create(kube)


def test_an_exceeded_quota_keeps_its_numbers(kube):
    kube.create(RESOURCE_QUOTA, {"metadata": {"name": "small"}, "spec": {"hard": {"cpu": "1"}}})
    eventually(lambda: kube.get(RESOURCE_QUOTA, "default", "small")["status"])
    kube.create(BATCH_JOB, job(resources={"requests": {"cpu": 2}}))
    assert failed_create(kube) == "exceeded quota: small, requested: cpu=2, used: cpu=0, limited: cpu=1"


def test_pod_security_names_its_checks(kube):
    kube.patch(NAMESPACE, "", "default", {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}})
    kube.create(BATCH_JOB, job(securityContext={"privileged": True}))
    assert failed_create(kube) == 'violates PodSecurity "baseline:latest": privileged'


@pytest.mark.parametrize(
    "text",
    [
        f'admission webhook "check.example" denied the request: {SECRET}',
        f"jobs.batch \"a\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: {SECRET}",
        f'Pod "a" is invalid: spec.containers[0].args: Invalid value: ["x", {SECRET}: Forbidden]',
        f'anything else, even if it holds secrets "{SECRET}" not found',
    ],
)
def test_free_text_is_withheld(text):
    for message in (safe_message({"message": text, "reason": "Forbidden"}), safe_event_message(text)):
        assert message
        assert SECRET not in message
