"""The files of a scenario's repository, as people edit, damage and move them."""

import orjson

DAMAGE = {
    "emptied": lambda text: "",
    "cut short": lambda text: text[: len(text) // 2],
    "a failed download": lambda text: "404: Not Found",
    "pasted from a diff": lambda text: "".join(f"+{line}\n" for line in text.splitlines()),
    "in conflict": lambda text: f"<<<<<<< HEAD\n{text}\n=======\n{text}\n>>>>>>> other\n",
}


class SpecFiles:
    """Each document lies in FOLDER/NAME.yaml."""

    def __init__(self, folder):
        self.folder = folder
        self._documents, self._damaged = {}, {}

    def add(self, documents):
        self._documents |= {each["metadata"]["name"]: each for each in documents}

    def documents(self):
        """All documents by name, to be edited in place."""
        return self._documents

    def set_image(self, image, only=None):
        """Edit every job, or one, and leave its `run` as it is."""
        for name, document in self._documents.items():
            if only in (None, name) and document["kind"] == "Job":
                spec = document["spec"]
                for container in spec.get("tasks") or spec["template"]["spec"]["containers"]:
                    container["image"] = image

    def damage(self, dice):
        self._damaged[dice.choice(sorted(self._documents))] = DAMAGE[dice.choice(sorted(DAMAGE))]

    def restore(self):
        self._damaged = {}

    def whole(self):
        """The documents that are not damaged, by name."""
        return {name: each for name, each in self._documents.items() if name not in self._damaged}

    def texts(self):
        """By path in the repository."""
        prefix = f"{self.folder}/" if self.folder else ""
        texts = {
            name: orjson.dumps(each, option=orjson.OPT_INDENT_2).decode() for name, each in self._documents.items()
        }
        texts |= {name: damage(texts[name]) for name, damage in self._damaged.items()}
        return {f"{prefix}{name}.yaml": text for name, text in texts.items()}
