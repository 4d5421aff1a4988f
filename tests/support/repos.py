"""Real git repositories, as a person keeps them."""

import json
import os
import subprocess
from pathlib import Path

PERSON = {
    **{f"GIT_{role}_NAME": "A Person" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "person@example.com" for role in ("AUTHOR", "COMMITTER")},
}
FIX = "echo right > answer"
NEW_FIX = f"{FIX}; echo $LOOPENG_RUN > which"  # a diff that was closed is not proposed again
ANSWER_IS_RIGHT = "grep -x right answer"


def loop_text(task="Make the answer right.", confirm=1, **keys):
    """An L2 loop that fixes `answer`, except for `keys`. A key set to None is left out.

    To save time, a check that is only a command runs once. `confirm=None` leaves the default.
    """
    front = {"level": "L2", "maker": FIX, "gate": {"tests": ANSWER_IS_RIGHT}, **keys}
    if isinstance(front["maker"], str):
        front["maker"] = {"command": front["maker"]}
    if confirm and isinstance(front["gate"], dict):
        front["gate"] = {
            name: {"run": check, "confirm": confirm} if isinstance(check, str) else check
            for name, check in front["gate"].items()
        }
    lines = [f"{key}: {json.dumps(value)}" for key, value in front.items() if value is not None]
    return "\n".join(["---", *lines, "---", task, ""])


class Repository:
    def __init__(self, path, branch="main"):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        if not (path / ".git").exists() and path.suffix != ".git":
            self.git("init", "--quiet", "--template=", "-b", branch)

    def git(self, *args):
        done = subprocess.run(
            ["git", *map(str, args)], cwd=self.path, env=os.environ | PERSON, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout).strip()

    def write(self, files):
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
                continue
            if isinstance(content, Path):
                file.symlink_to(content)
                continue
            data = content if isinstance(content, bytes) else content.encode()
            file.write_bytes(data)
            if data.startswith(b"#!"):
                file.chmod(0o755)

    def commit(self, files=None, message="Work"):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "-m", message)
        return self.tip()

    def add_loop(self, name="fix", files=None, **keys):
        return self.commit({f".loopeng/loops/{name}.md": loop_text(**keys), **(files or {})})

    def commit_on(self, branch, files):
        """Leaves the checkout where it was."""
        self.git("switch", "--quiet", *([] if branch in self.branches() else ["-c"]), branch)
        commit = self.commit(files)
        self.git("switch", "--quiet", "-")
        return commit

    def tip(self, ref="HEAD"):
        return self.git("rev-parse", ref)

    def branches(self):
        return self.git("for-each-ref", "--format=%(refname:short)", "refs/heads").splitlines()

    def read(self, ref, path):
        return self.git("show", f"{ref}:{path}")

    def changed(self, ref):
        return self.git("diff", "--name-only", "-z", f"{ref}^", ref).split("\0")[:-1]
