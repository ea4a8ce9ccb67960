"""A kubeconfig's credential plug-in, whose behaviour a test changes as it goes."""

import json

VERSION = "client.authentication.k8s.io/v1"
SECRET = "hunter2"
"""What the plug-in prints on its standard error, every time."""


class Plugin:
    """A shell script. `user` is the kubeconfig's entry that runs it."""

    def __init__(self, folder):
        self._script, self._runs = folder / "plugin.sh", folder / "plugin.runs"
        self._runs.touch()
        plugin = {"apiVersion": VERSION, "command": "sh", "args": [str(self._script)], "interactiveMode": "Never"}
        self.user = {"exec": plugin}

    @property
    def runs(self):
        return len(self._runs.read_text())

    def gives(self, token=None, first=":", **status):
        """It prints a credential, after it has run the command `first`."""
        status |= {"token": token} if token else {}
        answer = json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status})
        self.does(f"{first}\ncat <<'END'\n{answer}\nEND")

    def does(self, commands):
        draft = self._script.with_suffix(".new")
        draft.write_text(f"printf x >>'{self._runs}'\necho {SECRET} >&2\n{commands}\n")
        draft.replace(self._script)
