"""A worktree is reset in place, and ends up the same as a new checkout."""

import pytest

from loopeng.domain.fleet import UnlistedRepo
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.fetcher import Fetcher
from loopeng.workspace.mirror import Mirror
from loopeng.workspace.sandbox.choice import Sandboxes
from loopeng.workspace.sandbox.session import Session
from loopeng.workspace.staging import staging_for
from loopeng.workspace.worktree import Worktree
from tests.support.repos import Repository
from tests.support.submodules import pin

FIND = "find . -name .git -prune -o -printf '%p %y %m %n %l\\n' -type f -exec cksum {} +"
LOOK = f"cd ..; {FIND} | sort"


@pytest.mark.parametrize(
    "mischief",
    [
        "cp -p a/x old; echo 2 > a/x; touch -r old a/x",
        "chmod 600 a/x; chmod 500 b; chmod 0 a",
        "mv a swap; mv b a; mv swap b",
        "mv a hidden",
        "rm -r a; ln -s b a",
        "ln -f a/y b/y",
        "mkdir -p empty module/inside; touch module/inside/file ~/file $TMPDIR/file",
        "echo '* eol=crlf' > .gitattributes",
        "echo bent > ~/tool; rm deps/tool; echo new > deps/more",
    ],
)
def test_nothing_that_a_command_did_outlives_a_reset(repo, home, tmp_path, mischief):
    repo.commit(
        {"a/x": "1\n", "b/x": "3\n", "a/y": "same\n", "b/y": "same\n", ".gitignore": "hidden"}
    )
    library = Repository(tmp_path / "library")
    pin(repo, "module", "../library", library.commit({".gitignore": "inside", "code": "1\n"}))
    fetcher = Fetcher(home, UnlistedRepo(url=str(repo.path), unlisted=True))
    for tool in (tmp_path / "made/home/tool", tmp_path / "made/tree/deps/tool"):
        tool.parent.mkdir(parents=True)
        tool.write_text("tool")
    mirror = Mirror(home, str(repo.path), Deadline())
    base, sandbox = mirror.fetch(mirror.list_refs(None)), Sandboxes("none", home).for_image(None)

    def shell(worktree, command):
        with Session(sandbox, worktree.access(), Deadline()) as session:
            return session.run(command, worktree.variables)

    def seen(worktree, commit):
        worktree.reset(commit)
        return shell(worktree, LOOK).stdout.text

    with staging_for(mirror, "fix") as staging:
        worktree = Worktree(staging, base, sandbox, fetcher, {})
        worktree.use_setup_result(tmp_path / "made", ["deps/tool"])
        clean = seen(worktree, base.commit)
        assert shell(worktree, f"set -e; {mischief}").status == 0
        commit = worktree.commit("Mischief")
        in_place = seen(worktree, commit)
        assert seen(worktree, base.commit) == clean
        pack = staging.pack(base.commit, commit)
    with staging_for(mirror, "fix") as staging:
        staging.unpack(pack)
        worktree = Worktree(staging, base, sandbox, fetcher, {})
        worktree.use_setup_result(tmp_path / "made", ["deps/tool"])
        assert seen(worktree, commit) == in_place
