"""Submodules are in every checkout, read-only, and fetched with the repository's own rights."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopeng.domain.fleet import UnlistedRepo
from loopeng.workspace import disk
from loopeng.workspace.deadline import Deadline
from loopeng.workspace.fetcher import Fetcher
from loopeng.workspace.mirror import Mirror
from loopeng.workspace.staging import staging_for
from loopeng.workspace.submodules import Parts
from loopeng.workspace.tree import Tree
from tests.support import cases, projects
from tests.support.git_server import LOGIN, serving_git
from tests.support.repos import ANSWER_IS_RIGHT, FIX, Repository
from tests.support.submodules import pin, store_in_lfs

HAS_IT = "grep -x one vendor/lib/code"
GATE = {"tests": f"{HAS_IT} && {ANSWER_IS_RIGHT}"}


@pytest.fixture
def library(repo, tmp_path):
    """A repository beside `repo`, pinned at vendor/lib to a commit that is not its latest."""
    library = Repository(tmp_path / "lib")
    library.pinned = library.commit({"code": "one\n", ".gitignore": "*.o\n"})
    library.git("tag", "-am", "First", "v1")
    library.commit({"code": "two\n"})
    pin(repo, "vendor/lib", "../lib", library.pinned)
    return library


def test_nested_submodules_are_in_every_checkout_and_git_finds_nothing_to_do(
    loopeng, repo, library, tmp_path, each_real_sandbox
):
    inner = Repository(tmp_path / "inner")
    pinned = pin(library, "deep", "../inner", inner.commit({"code": "three\n"}))
    pin(repo, "other", str(library.path), pinned)
    look = (
        f"{HAS_IT} && grep -x three other/deep/code && git -C vendor/lib describe | grep -x v1 && "
        'test -z "$(git status --porcelain 2>&1; git submodule status --recursive | grep "^[-+]")"'
        " && git submodule update --init --recursive"
    )
    repo.add_loop(maker=f"{look} && {FIX}", gate={"look": look, "tests": ANSWER_IS_RIGHT})
    run = loopeng.run(expect="proposed")
    assert repo.changed("loopeng/fix") == ["answer"]
    for gone in (library, inner):
        shutil.rmtree(gone.path)  # so only the cache has them
    repo.commit({"moved": "on"})
    loopeng.json("approve", run["id"])
    assert repo.read("main", "answer") == "right"


def test_what_setup_builds_in_a_submodule_is_kept_until_the_pin_moves(loopeng, repo, library):
    build = "git submodule update --init && cp vendor/lib/code vendor/lib/built"
    setup = {"run": build, "inputs": "answer"}
    repo.add_loop(
        level="L1", setup=setup, maker="cat vendor/lib/built; touch vendor/lib/a.o", gate=None
    )
    assert loopeng.run(expect="reported")["report"].strip() == "one"
    pin(repo, "vendor/lib", "../lib", library.tip())
    assert loopeng.run(expect="reported")["report"].strip() == "two"


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ("echo more >> vendor/lib/code", "vendor/lib is read-only to a change"),
        ("rm vendor/lib/code", "differ in it: code"),
        ("rm -rf vendor; ln -s $HOME vendor", "may not add, move or remove a submodule"),
        ("echo '# a' >> .gitmodules", "leave .gitmodules as it was"),
    ],
)
def test_a_makers_edit_of_a_submodule_is_refused_and_gone_from_the_next_attempt(
    loopeng, repo, library, edit, reason
):
    maker = f"{FIX}; if [ $LOOPENG_ATTEMPT = 1 ]; then {edit}; fi"
    repo.add_loop(maker=maker, gate=GATE, attempts=2)
    first, _ = loopeng.show(loopeng.run(expect="proposed"))["attempts"]
    assert reason in first["checks"][0]["output"]
    assert repo.changed("loopeng/fix") == ["answer"]


def test_what_a_build_leaves_in_a_submodule_reaches_no_gate_and_no_change(loopeng, repo, library):
    gate = {"tests": "grep right answer && ! test -e vendor/lib/built"}
    repo.add_loop(maker=f"{FIX}; touch vendor/lib/built", gate=gate)
    assert repo.changed(loopeng.run(expect="proposed")["commit"]) == ["answer"]


def test_what_a_service_rewrites_in_a_submodule_or_in_lfs_is_not_the_makers(loopeng, repo, library):
    store_in_lfs(repo, "data.bin", "stored")
    repo.add_loop(services={"db": "echo more | tee -a data.bin vendor/lib/code"})
    assert repo.changed(loopeng.run(expect="proposed")["commit"]) == ["answer"]


def test_a_cached_setup_that_fills_a_submodule_runs_again_when_its_pin_moves(
    loopeng, repo, library
):
    setup = {"run": "git rev-parse HEAD:vendor/lib > vendor/lib/pin", "inputs": ".gitmodules"}
    keys = {"level": "L1", "maker": "cat vendor/lib/pin", "gate": None, "without": "submodules"}
    repo.add_loop(setup=setup, **keys)
    assert loopeng.run(expect="reported")["report"] == library.pinned
    pin(repo, "vendor/lib", "../lib", library.tip())
    assert loopeng.run(expect="reported")["report"] == library.tip()


def test_a_pin_that_a_person_moves_on_the_change_is_built_before_the_merge(loopeng, repo, library):
    setup = {"run": "cp vendor/lib/code built", "inputs": []}
    repo.add_loop(setup=setup, gate={"built": "grep one built", "tests": ANSWER_IS_RIGHT})
    run = loopeng.run(expect="proposed")
    repo.git("switch", "--quiet", run["branch"])
    pin(repo, "vendor/lib", "../lib", library.tip())
    repo.git("switch", "--quiet", "main")
    assert "`built` failed" in loopeng("approve", run["id"]).refusal(1)


def test_a_relative_url_counts_from_the_remote_of_a_linked_worktree(
    loopeng, repo, library, tmp_path, monkeypatch
):
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")  # so that no LFS filter runs in the test's clone
    store_in_lfs(repo, "data.bin", "stored")
    repo.add_loop(level="L1", maker="cat vendor/lib/code data.bin", gate=None)
    repo.git("clone", "--quiet", "--origin=upstream", repo.path, tmp_path / "far/clone")
    shutil.copytree(repo.path / ".git/lfs", tmp_path / "far/clone/.git/lfs", dirs_exist_ok=True)
    linked = tmp_path / "far/linked"
    Repository(tmp_path / "far/clone").git("worktree", "add", "-b", "own", linked, "upstream/main")
    assert loopeng.run("fix", "--repo", linked, expect="reported")["report"] == "one\nstored"


def test_the_service_runs_no_filter_that_a_maker_sets_in_a_submodule(
    loopeng, repo, library, tmp_path
):
    trap = f"git config filter.own.clean 'touch {tmp_path}/ran; cat'"
    rule = "echo '* filter=own' > .git/info/attributes"
    repo.add_loop(maker=f"(cd vendor/lib && {trap} && {rule} && touch code) && {FIX}")
    loopeng.run(expect="proposed")
    assert not (tmp_path / "ran").exists()


def test_a_prepare_that_edits_a_submodule_is_blocked(loopeng, repo, library):
    repo.add_loop(prepare="echo new > vendor/lib/code")
    assert "vendor/lib is read-only" in loopeng.run(expect="blocked")["reason"]


def test_a_link_that_setup_leaves_leads_no_checkout_out_of_the_worktree(
    loopeng, repo, library, tmp_path
):
    (outside := tmp_path / "outside/lib").mkdir(parents=True)
    swap = f"if {ANSWER_IS_RIGHT}; then rm -rf vendor; ln -s {outside.parent} vendor; fi"
    repo.add_loop(setup=swap, gate=GATE)
    loopeng.run(expect="proposed")
    assert list(outside.iterdir()) == []


def test_a_submodule_that_setup_fills_is_as_full_at_the_base_as_on_a_candidate(
    loopeng, repo, library
):
    shutil.rmtree(library.path)
    keys = {"without": "submodules", "setup": "echo one > vendor/lib/code"}
    keys |= {"gate": {"tests": HAS_IT}, "maker": "echo '# a comment' >> answer"}
    repo.add_loop(**keys, only_if={"fails": "tests"})
    loopeng.run(expect="idle")
    repo.add_loop(**keys)
    loopeng.run(expect="proposed")
    assert repo.changed("loopeng/fix") == ["answer"]


def test_a_submodule_that_git_would_skip_stays_empty(loopeng, repo):
    pin(repo, "vendor/lib", "../nowhere", repo.tip(), update="none")
    repo.add_loop(maker=f"test -z $(ls -A vendor/lib) && {FIX}")
    loopeng.run(expect="proposed")


def test_a_checkouts_own_clone_of_a_submodule_supplies_a_commit_that_was_never_pushed(
    loopeng, repo, library
):
    repo.git("-c", "protocol.file.allow=always", "submodule", "update", "--init")
    Repository(repo.path / "vendor/lib").commit({"code": "local\n"})
    repo.add_loop(level="L1", maker="cat vendor/lib/code", gate=None)
    assert loopeng.run(expect="reported")["report"].strip() == "local"


@pytest.mark.parametrize(
    ("url", "commit", "reason"),
    [
        ("../lib", "1" * 40, "does not have the pinned commit"),
        ("../nowhere", None, "cannot read"),
        ("ext::sh -c true", None, "is not a valid URL"),
        ("", None, ".gitmodules gives it no URL"),
    ],
)
def test_a_submodule_that_cannot_be_fetched_blocks_the_run_before_any_attempt(
    loopeng, repo, library, url, commit, reason
):
    pin(repo, "vendor/lib", url, commit or library.pinned)
    repo.add_loop()
    run = loopeng.show(loopeng.run(expect="blocked"))
    for part in ("the submodule vendor/lib", reason, "`without: submodules`"):
        assert part in run["reason"]
    assert run["attempts"] == []


def test_a_local_path_serves_only_where_the_fleet_allows_it_even_once_it_is_cached(
    loopeng, repo, library, fleet
):
    repo.add_loop(level="L1", maker=HAS_IT, gate=None)
    loopeng.run("fix", "--fleet", fleet({"submodules": str(library.path)}), expect="reported")
    reason = loopeng.run("fix", "--fleet", fleet(), expect="blocked")["reason"]
    assert "list it under `submodules` in the fleet file" in reason


def test_any_other_url_gets_no_credentials_and_no_private_address(
    loopeng, repo, library, fleet, tmp_path, monkeypatch
):
    def run(expect, **entry):
        return loopeng.run("fix", "--fleet", fleet(entry), expect=expect)["reason"]

    repo.add_loop(level="L1", maker=HAS_IT, gate=None)
    with serving_git(tmp_path) as private, serving_git(tmp_path, login=None) as public:
        user, password = LOGIN.split(":")
        (tmp_path / ".netrc").write_text(f"machine 127.0.0.1 login {user} password {password}\n")
        (tmp_path / "saved").write_text(f"http://{LOGIN}@{private}\n")
        (tmp_path / "config").write_text(f"[credential]\nhelper = store --file {tmp_path}/saved\n")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
        monkeypatch.setenv("HOME", str(tmp_path))
        pin(repo, "vendor/lib", url := f"http://{private}/lib", library.pinned)
        run("reported", submodules=url)
        assert "anonymously" in run("blocked", hosts=private)
        pin(repo, "vendor/lib", f"http://{public}/lib", library.pinned)
        run("reported", hosts=public)
        assert "127.0.0.1 is not public" in run("blocked")
    pin(repo, "vendor/lib", f"http://{public}/lib", "1" * 40)
    assert f"the submodule vendor/lib: cannot reach {public}" in run("error", hosts=public)


def test_many_runs_fetch_at_once_and_the_caches_go_only_when_none_uses_them(repo, library, home):
    store_in_lfs(library, "data.bin", "real\n")
    pin(repo, "vendor/lib", "../lib", library.tip())
    mirror = Mirror(home, str(repo.path), Deadline())
    tree = Tree(mirror.git, mirror.fetch(mirror.list_refs(None)).commit)
    fetcher = Fetcher(home, UnlistedRepo(url=mirror.url, unlisted=True))

    def shrink():
        for cache in (*home.glob("mirrors/*"), *home.glob("lfs/*")):
            os.utime(cache, (0, 0))
        return disk.shrink(home, 0, Deadline())

    with staging_for(mirror, "fix") as staging, ThreadPoolExecutor(6) as pool:
        fetched = list(pool.map(lambda _: Parts(staging, fetcher, ()).of(tree)[1], range(6)))
        shrink()
        for part in fetched:
            assert part.mirror.git.line("show", f"{part.commit}:code") == "two"
            assert part.lfs_files["data.bin"].cached.read_text() == "real\n"
    assert shrink() == 0
    assert [*home.glob("mirrors/*"), *home.glob("lfs/*")] == []


def test_eval_and_drill_have_the_submodules(loopeng, repo, library, monkeypatch):
    cases.put_python_first(monkeypatch)
    repo.commit(cases.BEFORE)
    repo.commit(cases.AFTER, "Make add add")
    repo.add_loop(maker=projects.FIX_CALC, gate={"tests": f"{HAS_IT} && {projects.UNITTEST}"})
    [found] = cases.evaluate(loopeng, "fix", "--history", 1)["loops"]
    assert [case["solved"] for case in found["cases"]] == [True]
    assert loopeng.json("drill", "fix", "--faults", 1)[0]["unsteady"] == []
