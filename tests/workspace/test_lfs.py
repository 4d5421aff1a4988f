"""LFS files are real content in every checkout, and read-only to a change."""

import contextlib
import http.server
import json
import re
import shutil
import threading

import pytest

from tests.support.repos import ANSWER_IS_RIGHT, FIX, Repository
from tests.support.submodules import pin, store_in_lfs

IS_REAL = "grep -x real art/logo.bin"
GATE = {"tests": f"{IS_REAL} && {ANSWER_IS_RIGHT}"}


@pytest.fixture
def logo(repo):
    return store_in_lfs(repo, "art/logo.bin", "real\n")


def test_lfs_files_are_real_in_every_checkout_and_join_no_change(loopeng, repo, logo):
    look = (
        f'touch art/*; git lfs pull && git reset --hard && test -z "$(git status -s)" && {IS_REAL}'
    )
    maker = f"{look} && sed -i s/x/y/ art/* && {FIX}"
    repo.add_loop(setup=f"{look} && echo spoiled > art/logo.bin", maker=maker, gate=GATE)
    run = loopeng.run(expect="proposed")
    assert repo.changed("loopeng/fix") == ["answer"]
    logo.unlink()  # so only the cache has it
    store_in_lfs(repo, "art/later.bin", "later\n")
    repo.add_loop(gate={"tests": f"{GATE['tests']} && grep -x later art/later.bin"})
    loopeng.json("approve", run["id"])
    assert repo.read("main", "answer") == "right"


@pytest.mark.parametrize(
    ("edit", "path"),
    [
        ("echo fake > art/logo.bin", "art/logo.bin"),
        ("rm -r art", "art/logo.bin"),
        ("echo new > new.bin", "new.bin"),
        ("rm .gitattributes", "art/logo.bin"),
        ("touch .lfsconfig", ".lfsconfig"),
    ],
)
def test_a_makers_edit_of_lfs_is_refused_and_gone_from_the_next_attempt(
    loopeng, repo, logo, edit, path
):
    maker = f"{FIX}; if [ $LOOPENG_ATTEMPT = 1 ]; then {edit}; fi"
    repo.add_loop(maker=maker, gate=GATE, attempts=2)
    first, _ = loopeng.show(loopeng.run(expect="proposed"))["attempts"]
    assert re.search(f"Git LFS.*; leave {path}", first["checks"][0]["output"])


def test_content_that_is_missing_or_has_another_hash_blocks_the_run(loopeng, repo, logo):
    repo.add_loop(gate=GATE)
    for spoil in (lambda: logo.write_text("fake\n"), logo.unlink):
        spoil()
        assert "the right hash for art/logo.bin" in loopeng.run(expect="blocked")["reason"]
    repo.add_loop(without="lfs", maker=f"grep sha256: art/logo.bin && {FIX}")
    loopeng.run(expect="proposed")


def test_a_path_with_characters_that_a_url_escapes_supplies_its_lfs_files(loopeng, tmp_path):
    odd = Repository(tmp_path / "Café #1 50%")
    store_in_lfs(odd, "art/logo.bin", "real\n")
    odd.add_loop(level="L1", only_if=IS_REAL, gate=None)
    loopeng.run("fix", "--repo", odd.path, expect="reported")


def test_a_worker_without_git_lfs_says_so(loopeng, repo, logo, tmp_path, monkeypatch):
    (programs := tmp_path / "bin").mkdir()
    for name in ("git", "rm", "env", "sh"):
        (programs / name).symlink_to(shutil.which(name))
    repo.add_loop()
    monkeypatch.setenv("PATH", str(programs))
    monkeypatch.setenv("LOOPENG_SANDBOX", "none")
    assert "git-lfs was not found on PATH" in loopeng.run(expect="blocked")["reason"]


@contextlib.contextmanager
def lfs_server(content, sends_to=None):
    """Yields its `host:port` and the paths asked of it. Downloads go to `sends_to`, if given."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            batch = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            actions = {"download": {"href": f"http://{sends_to or host}/object"}}
            objects = [one | {"actions": actions} for one in batch["objects"]]
            self.reply(json.dumps({"objects": objects}))

        def do_GET(self):
            self.reply(content)

        def reply(self, text):
            asked.append(self.path)
            head = f"Content-Type: application/vnd.git-lfs+json\r\nContent-Length: {len(text)}"
            self.wfile.write(f"HTTP/1.0 200 OK\r\n{head}\r\n\r\n{text}".encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield host, asked
        finally:
            server.shutdown()


def test_the_server_that_lfsconfig_names_is_under_the_rule_on_addresses(loopeng, repo, logo, fleet):
    def run(server, expect, **entry):
        repo.commit({".lfsconfig": f"[lfs]\nurl = http://{server}/lfs\n"})
        return loopeng.run("fix", "--fleet", fleet(entry), expect=expect)["reason"]

    logo.unlink()
    repo.add_loop(level="L1", only_if=IS_REAL, gate=None)
    with lfs_server("real\n") as (store, asked), lfs_server("", sends_to=store) as (front, _):
        assert f"{store} is refused" in run(store, "blocked")
        assert f"{store} is refused" in run(front, "blocked", hosts=front)
        assert asked == []
        run(front, "reported", hosts=[front, store])
        assert f"{front} is refused" in run(front, "blocked")
        run(store, "reported", submodules=f"http://{store}/lfs")
    with lfs_server("fake\n") as (liar, _):
        for entry in ({"hosts": liar}, {"submodules": f"http://{liar}/lfs"}):
            assert "the right hash" in run(liar, "blocked", **entry)
    assert "cannot reach" in run(liar, "error", hosts=liar)


@pytest.mark.timeout(120)
def test_private_and_nested_submodules_with_lfs_come_from_gitea(
    loopeng, repo, logo, gitea, fleet, tmp_path, monkeypatch
):
    def host(local):
        hosted = gitea.host(local)
        local.git("lfs", "push", "--all", "origin")
        shutil.rmtree(local.path / ".git/lfs")
        return hosted, f"../{hosted.url.rpartition('/')[2]}"

    def run(expect, owner="web", **entry):
        repos = {
            "shop": {"url": shop.url, "forge": shop.entry, "owner": "web", **entry},
            "lib": {"url": lib.url, "forge": lib.entry, "owner": owner},
        }
        return loopeng.run("fix", "--repo", "shop", "--fleet", fleet(repos=repos), expect=expect)

    inner, library = Repository(tmp_path / "inner"), Repository(tmp_path / "lib")
    store_in_lfs(inner, "data.bin", "deep\n")
    pinned = inner.tip()
    inner.commit({"data.bin": None})
    deep, url = host(inner)
    pin(library, "deep", url, pinned)
    lib, url = host(library)
    pin(repo, "vendor/lib", url, library.tip())
    look = f"{IS_REAL} && grep -x deep vendor/lib/deep/data.bin"
    repo.add_loop(maker=f"{look} && {FIX}", gate={"tests": f"{look} && {ANSWER_IS_RIGHT}"})
    shop, _ = host(repo)
    for name, value in shop.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)

    server = gitea.url.removeprefix("http://")
    assert "vendor/lib/deep: cannot read" in run("blocked", hosts=server)["reason"]
    run("proposed", submodules=deep.url)
    assert [file["filename"] for file in shop.call("GET", "/pulls/1/files")] == ["answer"]
    shop.close(1)
    assert "vendor/lib: cannot read" in run("blocked", owner="pay", hosts=server)["reason"]
    for public in (lib, deep):
        public.call("PATCH", "", private=False)
    run("rejected", owner="pay", hosts=server)  # the gate passed, but that diff was closed


def test_a_damaged_file_in_the_cache_is_fetched_again(loopeng, repo, logo, home):
    repo.add_loop(level="L1", only_if=IS_REAL, gate=None)
    loopeng.run(expect="reported")
    [cached] = home.glob("lfs/*/*")
    cached.unlink()  # git-lfs hard-links it to a local repository's own copy
    cached.write_text("fake\n")
    loopeng.run(expect="reported")
