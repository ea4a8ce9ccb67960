"""The image and deploy/ on a real kubelet, with real containers. Only `make test-node` collects this file.

The reconciler runs as its Deployment, with only its own rights. The tests push commits and read the status branch.
"""

import json
from functools import partial

import pytest

from reconciler.model.objects import SYSTEM_NAMESPACE
from tests.node.real_node import IN_SYSTEM, ToolError
from tests.support import site

pytestmark = pytest.mark.timeout(900, func_only=True)

SECRET = "hunter2"
"""What stands in the jobs' commands and names, and must reach no record."""
UNTIL_RELEASED = "until [ -e /tmp/go ]; do sleep 1; done; sleep 1"
FOR_EVER = "sleep 86400 & wait"


def job(name, script, pod=None, task=None, **spec):
    """A Job of one GPU whose pods run a shell script. `pod` is merged into their spec."""
    fields = {"image": "busybox:1", "command": ["sh", "-c", script]} | ({"podTemplate": {"spec": pod}} if pod else {})
    return site.job(name, task=fields | (task or {}), **spec)


def container(name, script, **fields):
    return {"name": name, "image": "busybox:1", "command": ["sh", "-c", script], **fields}


def log_of(node, name, *flags):
    return node.in_deployment("reconciler", "logs", f"ml/{name}", "--format", "text", *flags)


def test_a_commit_becomes_a_running_container_with_a_log_and_then_a_status_commit(node):
    commit = node.push(job("hello", f'echo "attempt $RECONCILER_ATTEMPT on $(hostname)"; {UNTIL_RELEASED}'))
    record = node.running("hello")
    assert record["commit"] == commit
    assert f"attempt 1 on {record['attempts'][0]['pods'][0]['name']}" in log_of(node, "hello")
    node.release("hello")
    record = node.ended("hello")
    assert (record["phase"], len(record["attempts"])) == ("Succeeded", 1)
    assert "ml/hello succeeded" in node.git("log", "--format=%B", "--branches", "--not", "main")


def test_the_reconciler_runs_without_root_and_with_only_its_own_rights(node):
    assert node.in_deployment("sh", "-c", "id -u; id -g").split() == ["65532", "65532"]
    with pytest.raises(ToolError, match="Read-only file system"):
        node.in_deployment("touch", "/var/tmp/file")
    listing = json.loads(node.kubectl(*IN_SYSTEM, "get", "pods", "--output=json"))
    assert [pod["spec"]["serviceAccountName"] for pod in listing["items"]] == ["reconciler"] * 2
    with pytest.raises(ToolError, match=r"^no$"):
        node.kubectl("auth", "can-i", "get", "secrets", f"--as=system:serviceaccount:{SYSTEM_NAMESPACE}:reconciler")
    # A rule that the base lacks would turn a feature off, with a warning.
    assert node.ask("status", "--format", "json").json["diagnostics"] == []


def test_the_two_pods_of_a_gang_find_each_other(node):
    master = 'echo "from rank 0" | nc -l -p $MASTER_PORT'
    worker = 'until echo "from rank 1" | nc $MASTER_ADDR $MASTER_PORT; do sleep 1; done'
    script = f'if [ "$RANK" = 0 ]; then {master}; else {worker}; fi'
    node.push(job("gang", script, task={"replicas": 2}, framework="pytorch"))
    assert node.ended("gang")["phase"] == "Succeeded"
    heard = {
        line.split("-")[2]: line.partition("] ")[2] for line in log_of(node, "gang").splitlines() if "from" in line
    }
    assert heard == {"0": "from rank 1", "1": "from rank 0"}


def test_a_job_at_its_time_limit_gets_sigterm_and_the_time_to_save_its_work(node):
    script = f"trap 'echo saving; sleep 3; echo saved; exit 0' TERM; echo working; {FOR_EVER}"
    node.push(job("slow", script, timeLimit="1m", retries=1))
    node.running("slow")
    assert [line.split()[-1] for line in log_of(node, "slow", "--follow").splitlines()] == [
        "working",
        "saving",
        "saved",
    ]
    record = node.ended("slow")
    assert (record["phase"], record["reason"], len(record["attempts"])) == ("Failed", "TimeLimit", 1)


def test_a_failure_is_retried_and_recorded_with_its_exit_code(node):
    node.push(job("broken", "exit $((6 + RECONCILER_ATTEMPT))", retries=1))
    record = node.ended("broken")
    assert (record["phase"], record["reason"]) == ("Failed", "Error")
    assert [attempt["pods"][0]["exitCode"] for attempt in record["attempts"]] == [7, 8]
    assert record["message"].endswith("failed with exit code 8")


def test_a_gang_blames_the_pod_that_failed_and_not_the_one_that_was_cleaned_up(node):
    script = f'trap "exit 143" TERM; [ "$RANK" = 0 ] || {{ sleep 5; exit 1; }}; {FOR_EVER}'
    node.push(job("pair", script, task={"replicas": 2}, framework="pytorch"))
    message = node.ended("pair")["message"]
    assert message.startswith("pod pair-worker-1-")
    assert message.endswith("failed with exit code 1")


@pytest.mark.parametrize("code", [143, 0])
def test_a_pod_that_is_deleted_by_hand_is_named_whatever_it_exits_with(node, code):
    name = f"deleted-{code}"
    node.push(job(name, f"trap 'exit {code}' TERM; {FOR_EVER}"))
    node.running(name)
    [pod] = node.pods(name)
    node.kubectl("delete", "--namespace=ml", pod)
    record = node.ended(name)
    assert (record["phase"], record["reason"]) == ("Failed", "PodDeleted")
    assert record["message"].startswith(f"{pod.replace('/', ' ')} was deleted")


def test_a_bare_pod_that_is_deleted_by_hand_is_not_taken_for_a_failure(node):
    spec = {"restartPolicy": "Never", "containers": [container("main", f"trap 'exit 143' TERM; {FOR_EVER}")]}
    node.push({"apiVersion": "v1", "kind": "Pod", "metadata": site.native("bare")["metadata"], "spec": spec})
    node.running("bare")
    node.kubectl("delete", "--namespace=ml", "pod/bare", "--wait=false")
    record = node.ended("bare")
    assert (record["phase"], record["reason"]) == ("Terminated", "Deleted")


def test_the_pods_that_a_success_policy_cleans_up_do_not_undo_the_success(node):
    policy = {"rules": [{"succeededIndexes": "0"}]}
    shape = {"completionMode": "Indexed", "completions": 2, "parallelism": 2}
    manifest = site.native("led", backoffLimit=0, successPolicy=policy, **shape)
    script = f'trap "exit 0" TERM; [ "$JOB_COMPLETION_INDEX" = 1 ] || exec sleep 5; {FOR_EVER}'
    manifest["spec"]["template"]["spec"]["containers"] = [container("main", script)]
    node.push(manifest)
    assert node.ended("led")["phase"] == "Succeeded"


def test_a_second_container_that_runs_on_is_pointed_out_and_cut_off_at_the_time_limit(node):
    pod = {"containers": [{"name": "main"}, container("board", f"trap 'exit 143' TERM; {FOR_EVER}")]}
    node.push(job("lingering", "exit 0", pod, timeLimit="1m"))
    record = node.record("lingering", lambda record: "container board runs on" in record["message"])
    assert record["phase"] == "Running"
    record = node.ended("lingering")
    assert (record["phase"], record["reason"]) == ("Succeeded", "CutOff")


def _main(**fields):
    return {"containers": [{"name": "main", **fields}]}


def _env(**source):
    return _main(env=[{"name": "TOKEN", "valueFrom": source}])


def _mounted(path="/v", **volume):
    return _main(volumeMounts=[{"name": "v", "mountPath": path}]) | {"volumes": [{"name": "v", **volume}]}


def _filling(path, code=143):
    return f"trap 'exit {code}' TERM; dd if=/dev/zero of={path} bs=1M count=20; {FOR_EVER}"


def _troubled(reason, words, script=FOR_EVER, pod=None, **task):
    """A row of `TROUBLES`: how to make the job, and what its record must come to say."""
    pod = {"terminationGracePeriodSeconds": 1} | (pod or {})
    return lambda name: job(name, script, pod, {"resources": {"cpu": "10m"}} | task), reason, words


def _crash_loop(name, restarts=100):
    manifest = site.native(name, backoffLimit=restarts)
    manifest["spec"]["template"]["spec"] = {"restartPolicy": "OnFailure", "containers": [container("main", "exit 4")]}
    return manifest


def _job_deadline(name):
    manifest = site.native(name, activeDeadlineSeconds=20)
    pod = {"terminationGracePeriodSeconds": 1, "containers": [container("main", FOR_EVER)]}
    manifest["spec"]["template"]["spec"] |= pod
    return manifest


_SMALL_DISK = _main(resources={"limits": {"ephemeral-storage": "5Mi"}})
_CONFIG = "CreateContainerConfigError"
TROUBLES = {
    "no-command": _troubled("StartError", "its command does not exist", command=[SECRET]),
    "no-file": _troubled("StartError", "its command does not exist", command=[f"/{SECRET}"]),
    "no-program": _troubled("StartError", "not an executable file", command=["/etc/hosts"]),
    "no-shell-command": _troubled("Error", "a command that does not exist", SECRET),
    "bad-folder": _troubled("StartError", "its workingDir", pod=_main(workingDir="/bin/busybox")),
    "bad-mount": _troubled("StartError", "at its mountPath", pod=_mounted("/bin/busybox", emptyDir={})),
    "no-secret": _troubled(_CONFIG, "a Secret that its env", pod=_env(secretKeyRef={"name": SECRET, "key": "a"})),
    "no-secret-key": _troubled(_CONFIG, "a Secret lacks a key", pod=_env(secretKeyRef={"name": "s", "key": SECRET})),
    "no-map": _troubled(_CONFIG, "a ConfigMap that its env", pod=_env(configMapKeyRef={"name": SECRET, "key": "a"})),
    "no-map-key": _troubled(_CONFIG, "a ConfigMap lacks", pod=_env(configMapKeyRef={"name": "c", "key": SECRET})),
    "root": _troubled(_CONFIG, "its image runs as root", pod={"securityContext": {"runAsNonRoot": True}}),
    "bad-image": _troubled("InvalidImageName", "name of its image is not valid", image=f"UPPER/{SECRET}:a:b"),
    "no-image": _troubled("ErrImageNeverPull", "not on its node", pod=_main(imagePullPolicy="Never"), image="none:1"),
    "no-registry": _troubled("ImagePull", "cannot reach its image's registry", image=f"localhost:1/{SECRET}:1"),
    "no-mounted-secret": _troubled("FailedMount", "a Secret that it", pod=_mounted(secret={"secretName": SECRET})),
    "no-mounted-map": _troubled("FailedMount", "a ConfigMap that it", pod=_mounted(configMap={"name": SECRET})),
    "no-mounted-key": _troubled(
        "FailedMount", "lacks one of", pod=_mounted(configMap={"name": "c", "items": [{"key": SECRET, "path": "a"}]})
    ),
    "no-host-path": _troubled("FailedMount", "hostPath", pod=_mounted(hostPath={"path": f"/{SECRET}", "type": "File"})),
    "no-claim": _troubled("Unschedulable", "Claim that it", pod=_mounted(persistentVolumeClaim={"claimName": SECRET})),
    "no-runtime": _troubled("FailedCreatePodSandBox", "runtime of its RuntimeClass", pod={"runtimeClassName": "none"}),
    "memory": _troubled(
        "OOMKilled", "ran out of memory", "exec dd if=/dev/zero of=/dev/null bs=200M", resources={"memory": "32Mi"}
    ),
    "disk": _troubled("StorageLimitExceeded", "limit of ephemeral-storage", _filling("/tmp/a"), _SMALL_DISK),
    # The kubelet reports this pod as Succeeded, unless it is too slow for the second that it is given.
    "disk-exit-0": _troubled("StorageLimitExceeded", "ephemeral-storage", _filling("/tmp/a", 0), _SMALL_DISK),
    "empty-dir": _troubled(
        "StorageLimitExceeded", "sizeLimit", _filling("/v/a"), _mounted(emptyDir={"sizeLimit": "5Mi"})
    ),
    "init": _troubled("Error", "3: its init container fetch", pod={"initContainers": [container("fetch", "exit 3")]}),
    "signal": _troubled("Error", "segmentation fault", "sleep 60 & sleep 1; kill -SEGV $!; wait $!"),
    "probe": _troubled(
        "Error", "livenessProbe", pod=_main(livenessProbe={"exec": {"command": ["false"]}, "failureThreshold": 1})
    ),
    "hook": _troubled("Error", "postStart hook", pod=_main(lifecycle={"postStart": {"exec": {"command": [SECRET]}}})),
    "pod-deadline": _troubled("DeadlineExceeded", "of its pod spec", pod={"activeDeadlineSeconds": 20}),
    "job-deadline": (_job_deadline, "DeadlineExceeded", "activeDeadlineSeconds of its manifest"),
    "crash-loop": (_crash_loop, "", "restarted in place after exit code 4"),
    # Its controller deletes the pod during a run of the container or between two, and the reason depends on that.
    "crashes-used-up": (partial(_crash_loop, restarts=2), "", "exit code 4"),
    "refused": _troubled(
        "SysctlForbidden",
        "refused a pod",
        pod={"securityContext": {"sysctls": [{"name": "kernel.msgmax", "value": "1"}]}},
    ),
}


class TestCauses:
    """The jobs of `TROUBLES` run side by side, since several take a minute to get into their trouble."""

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def _jobs(cls, node, tmp_path_factory):
        runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "none"}}
        objects = [
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}},
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "ml"}},
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "namespace": "ml"}},
            runtime | {"handler": "none"},
        ]
        file = tmp_path_factory.mktemp("objects") / "objects.json"
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        node.kubectl("apply", "--filename", file)
        node.push(*(make(name) for name, (make, _, _) in TROUBLES.items()))
        yield
        node.push(**dict.fromkeys(TROUBLES))

    @pytest.mark.parametrize("name", TROUBLES)
    def test_the_record_and_explain_name_the_cause(self, node, name):
        _, reason, words = TROUBLES[name]

        def tells_it(record):
            said = (f"{each.get('reason')}: {each.get('message')}" for each in (record, *record["attempts"]))
            return any(reason in each and words in each for each in said)

        node.record(name, tells_it)
        assert words in node.ask("explain", f"ml/{name}").out

    def test_no_status_commit_and_no_line_of_the_log_quotes_a_pod(self, node):
        history = node.git("log", "--patch", "--branches", "--not", "main")
        assert "its command does not exist" in history
        assert SECRET not in history
        log = node.kubectl(*IN_SYSTEM, "logs", "--selector=app.kubernetes.io/name=reconciler", "--tail=-1")
        assert "ml/no-command" in log
        assert SECRET not in log


def test_what_a_registry_answers_is_told_apart(node):
    answers = {404: "does not exist in the registry", 401: "imagePullSecrets", 429: "a rate limit"}
    with node.registry() as address:
        node.push(*(job(f"pull-{status}", "", task={"image": f"{address}/{status}/app:1"}) for status in answers))
        for status, words in answers.items():
            assert words in node.record(f"pull-{status}", lambda record: "Pull" in record["message"])["message"]
    node.push(**{f"pull-{status}": None for status in answers})


def test_after_a_power_cut_the_job_runs_again_and_has_used_no_retry(node):
    node.push(job("long", f'echo "attempt $RECONCILER_ATTEMPT"; {UNTIL_RELEASED}', retries=0))
    node.running("long")
    node.tool("down")
    node.tool("up", "--keep")
    node.record("long", lambda record: record["phase"] != "Starting" and len(record["attempts"]) == 2)
    node.running("long")
    node.await_rollout()
    assert log_of(node, "long").endswith("attempt 2\n")
    node.release("long")
    record = node.ended("long")
    assert record["phase"] == "Succeeded"
    assert [attempt.get("reason") for attempt in record["attempts"]] == ["Disrupted", None]


@pytest.mark.parametrize("uid", [None, 12345])
def test_status_works_over_ssh_under_kubectl_exec_with_any_uid(node, uid):
    if uid:
        patch = {"spec": {"template": {"spec": {"securityContext": {"runAsUser": uid}}}}}
        node.kubectl(*IN_SYSTEM, "scale", "deployment/reconciler", "--replicas=0")
        node.kubectl(*IN_SYSTEM, "wait", "pods", "--all", "--for=delete", "--timeout=300s")
        node.kubectl(*IN_SYSTEM, "patch", "deployment/reconciler", "--patch", json.dumps(patch))
        node.kubectl(*IN_SYSTEM, "scale", "deployment/reconciler", "--replicas=1")
        node.await_rollout()
    assert node.in_deployment("id", "-u").strip() == str(uid or 65532)
    name = f"as-{uid or 'built'}"
    node.push(job(name, "exit 0"))
    node.ended(name)
    status = json.loads(node.in_deployment("reconciler", "status"))
    assert {job["id"]: job["phase"] for job in status["jobs"]}[f"ml/{name}"] == "Succeeded"
