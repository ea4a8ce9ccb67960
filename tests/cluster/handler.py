"""An event handler that keeps the manifests that a watch reports, by name."""


class EventHandler(dict):
    def replace(self, listing):
        self.clear()
        for manifest in listing.items:
            self.update(manifest)

    def update(self, manifest):
        self[manifest["metadata"]["name"]] = manifest

    def remove(self, manifest):
        del self[manifest["metadata"]["name"]]
