import pytest

from tests.support.repos import FIX


@pytest.mark.parametrize(
    ("also", "allow", "said"),
    [
        ("touch other", {"paths": ["answer"]}, "only answer may change, but it changed other"),
        ("mv keep answer.bak", {"paths": ["answer*"]}, "it changed keep"),
        ("chmod +x keep", {"paths": ["*", "!keep"]}, "it changed keep"),
        ("seq 9 > more", {"max_lines": 10}, "it changed 11 lines"),
        ("seq 9 > more; echo '* -diff' > .gitattributes", {"max_lines": 10}, "it changed 12 lines"),
        (r"printf '\0' > more; seq 9 >> more", {"max_lines": 10}, "it changed 11 lines"),
        ("seq 9 > more", {"max_lines": 10}, "`allow.max_lines: 11` would allow it"),
        ("touch other", {"paths": ["answer"]}, "Adding /other to `allow.paths` would allow it"),
        ("seq 400 > more", {"max_file": "1kB"}, "`allow.max_file: 2kB` would allow it"),
        (
            "mkdir -p web/deps; cd web/deps; seq 1001 | xargs touch",
            {},
            "1002 files, and 1000 are allowed: 1001 in web/deps/. Files that tools wrote count, "
            "unless git ignores them. `allow.max_files: 1002` would allow it",
        ),
        ("echo >> .loopeng/loops/fix.md", {"paths": ["**"]}, "never edit .loopeng/"),
    ],
)
def test_a_change_outside_the_limits_never_reaches_the_gate(loopeng, repo, also, allow, said):
    repo.add_loop(maker=f"{FIX}; {also}", allow=allow, attempts=1, files={"keep": "x\n"})
    run = loopeng.run(expect="rejected")
    assert said in run["reason"]
    assert "tests" not in [check["name"] for check in run["attempts"][0]["checks"]]


def test_a_change_right_at_the_limits_passes(loopeng, repo):
    allow = {"paths": ["answer", "src/**"], "max_lines": 3}
    repo.add_loop(maker=f"{FIX}; mkdir -p src/a; echo > 'src/a/è b'", allow=allow)
    assert repo.changed(loopeng.run(expect="proposed")["commit"]) == ["answer", "src/a/è b"]


def test_a_rename_counts_only_the_lines_that_it_changes(loopeng, repo):
    files = {name: "".join(f"{name} {n}\n" for n in range(740)) for name in ("a", "b")}
    maker = f"{FIX}; mv a moved; mv b edited; echo more >> edited"
    repo.add_loop(maker=maker, allow={"max_lines": 3, "max_files": 4}, files=files)
    loopeng.run(expect="proposed")
