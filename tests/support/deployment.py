"""What the kubelet makes of the Deployment in `deploy/base`."""


def pod_environment(container, secret):
    """The variables of a container, given the keys of its Secret. One whose key is optional and absent is left out."""
    environment = {}
    for variable in container["env"]:
        reference = variable.get("valueFrom", {}).get("secretKeyRef")
        if reference is None:
            environment[variable["name"]] = variable["value"]
        elif reference["key"] in secret or not reference.get("optional"):
            environment[variable["name"]] = secret[reference["key"]]
    return environment
