"""Many small repositories, and a loop to roll out over them."""

import shutil

from tests.support.repos import NEW_FIX, Repository, loop_text


class Services:
    """The repositories svc-000, svc-001 and so on. Each one's file `answer` is wrong."""

    def __init__(self, tmp_path, loopeng, fleet):
        self._folder, self._loopeng, self._fleet = tmp_path, loopeng, fleet
        self._first = Repository(tmp_path / "template")
        self._first.commit({"answer": "wrong\n"})
        self.entries = {}
        self.write_loop()

    def add(self, *numbers, **entry):
        for name in (f"svc-{number:03}" for number in numbers):
            shutil.copytree(self._first.path, self._folder / name)
            self.entries[name] = {"url": name, **entry}

    def __getitem__(self, number):
        return Repository(self._folder / f"svc-{number:03}")

    def write_loop(self, **keys):
        (self._folder / "fix.md").write_text(loop_text(**{"maker": NEW_FIX, "attempts": 1, **keys}))

    def file(self, waves=(2, 3), entry=None, **keys):
        loop = {"file": "fix.md", "repos": "svc-*", "rollout": {"waves": waves}, **(entry or {})}
        return self._fleet(repos=self.entries, loops=[loop], **keys)

    def apply(self, *args, **keys):
        return self._loopeng.json("apply", self.file(*args, **keys), "--tolerant")

    def rollout(self, *flags):
        [shown] = self._loopeng.json("rollout", "fix", *flags)
        return shown

    def states(self):
        return " ".join(one["state"] for one in self.rollout()["repos"])

    def run_of(self, number):
        return {one["repo"]: one["run"] for one in self.rollout()["repos"]}[f"svc-{number:03}"]

    def approve_open(self):
        for one in (one for one in self.rollout()["repos"] if one["state"] == "open"):
            self._loopeng.json("approve", one["run"], "--commit", one["head"])
