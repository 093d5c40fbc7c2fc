"""A cloud that is one file, which also remembers all that was ever created or deleted."""

import json
from pathlib import Path


class Cloud:
    def __init__(self, path):
        self.path = Path(path)
        self.state = {"resources": {}, "created": [], "deleted": [], "key": None}
        self.save()

    def save(self):
        staged = self.path.with_suffix(".new")
        staged.write_text(json.dumps(self.state, indent=1))
        staged.rename(self.path)

    def log_in(self, key):
        self.state["key"] = key
        self.save()

    def new_id(self):
        return str(1000 + len(self.state["created"]))

    def ensure(self, name, spec):
        """What exists already is acquired without a word."""
        if name not in self.state["resources"]:
            self.state["created"].append(name)
        self.state["resources"][name] = spec
        self.save()

    def delete(self, name):
        if self.state["resources"].pop(name, None) is not None:
            self.state["deleted"].append(name)
            self.save()
