"""Jobs of each framework, and the pods that Kubernetes would make of what they render to."""

import re
from typing import NamedTuple

from tests.support.manifests import objects
from tests.support.trees import job

POD_IP = "127.0.0.1"


class Process(NamedTuple):
    command: list
    env: dict


def distributed(framework, spec=None, task=None, **replicas):
    tasks = [{"role": r, "replicas": n, "image": "x", "command": ["run"], **(task or {})} for r, n in replicas.items()]
    return job(framework=framework, tasks=tasks, **(spec or {}))


def processes(document):
    """By the name under which the other pods reach each."""
    *workloads, service = objects(document)
    found = {}
    for workload in workloads:
        pod = workload["spec"]["template"]["spec"]
        assert pod["subdomain"] == service["metadata"]["name"]
        for index in range(workload["spec"]["completions"]):
            found[f"{workload['metadata']['name']}-{index}.{pod['subdomain']}"] = _process(pod["containers"][0], index)
    return found


def _process(container, index):
    fields = {"metadata.annotations['batch.kubernetes.io/job-completion-index']": str(index), "status.podIP": POD_IP}
    env = {}
    for entry in container["env"]:
        source = entry.get("valueFrom")
        env[entry["name"]] = fields[source["fieldRef"]["fieldPath"]] if source else _expand(entry["value"], env)
    return Process([_expand(word, env) for word in container["command"] + container.get("args", [])], env)


def _expand(text, env):
    """The kubelet's rule: $$ is $, and $(NAME) is an earlier variable or else stays."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else env.get(m[1], m[0]), text)
