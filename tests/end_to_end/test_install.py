import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.programs import ROOT
from tests.support.repos import Repository

UV = Path(sys.executable).with_name("uv")


def call(*argv):
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def share_bytecode(venv):
    """Where uv has linked one file into both environments, it need be compiled only once."""
    ours = Path(sysconfig.get_path("purelib"))
    theirs = venv / ours.relative_to(sys.prefix)
    for source in {source.parent: source for source in theirs.glob("*/**/*.py")}.values():
        twin = ours / source.relative_to(theirs)
        if twin.exists() and twin.samefile(source):
            twin.with_name("__pycache__").mkdir(exist_ok=True)
            source.with_name("__pycache__").symlink_to(twin.with_name("__pycache__"))


@pytest.mark.timeout(600)
def test_a_wheel_built_from_git_runs_the_demo_outside_the_checkout(tmp_path):
    source = Repository(tmp_path / "source")
    shutil.copytree(ROOT / "loopeng", source.path / "loopeng")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source.path)
    source.commit()
    call(UV, "venv", "--python", sys.executable, "venv")
    pins = ("--constraints", ROOT / "constraints.txt")
    links = "--link-mode=symlink"  # a hard link cannot reach uv's cache from another file system
    call(UV, "pip", "install", "--python", "venv", links, *pins, f"git+file://{source.path}")
    shutil.rmtree(source.path)
    share_bytecode(tmp_path / "venv")

    told = call("venv/bin/loopeng", "demo")
    story = [
        "Both makers are scripted",
        "Sandbox: ",
        "attempt 1 of 5 rejected: Guida Introduttiva a PyTorch",
        "attempt 2 of 5 rejected: guida introduttiva a pytorch",
        "attempt 3 of 5 rejected: guida-introduttiva-a-pytorch-per-tutti",
        "(38 > 20)",
        "attempt 4 of 5 accepted: guida-pytorch",
        "proposed shop/fix-tests",
    ]
    assert sorted(story, key=told.index) == story
