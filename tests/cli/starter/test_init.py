import os
import shlex
import subprocess
from pathlib import Path

import pytest

from loopeng.agents.provider import Provider
from loopeng.cli.starter.catalogue import ENTRIES, MODELS
from loopeng.domain.loop_file import FOLDER, LoopFile
from loopeng.service.definitions import read_fleet
from tests.support.repos import PERSON, Repository

GO = {"go.mod": "", "a_test.go": ""}


def written(repo, name):
    return LoopFile(f"{name}.md", (repo.path / FOLDER / f"{name}.md").read_text()).parse()


def test_what_it_says_to_type_works_from_a_subfolder_where_it_finds_nothing(
    loopeng, tmp_path, monkeypatch
):
    repo = Repository(tmp_path / """Zoë's "work" #1""" / "the café")
    repo.write({"notes/a b": "no commit yet"})
    monkeypatch.chdir(repo.path / "notes")
    [made] = loopeng.json("init")
    assert (made["file"], made["commands"], made["model"]) == (f"../{FOLDER}/health.md", {}, None)
    add, commit, run, write_fleet, up, _ = made["next"]
    typed = f"{add} && {commit} && {write_fleet}"
    subprocess.run(typed, shell=True, env=os.environ | PERSON, check=True)
    report = loopeng.run(*shlex.split(run)[2:], expect="reported")["report"]
    assert "Add the loop health (A Person)" in report
    loopeng.json("apply", shlex.split(up)[-1])
    assert [loop["loop"] for loop in loopeng.json("loops")] == ["health"]
    assert read_fleet(Path(shlex.split(up)[-1])).repos["the café"].branch == "main"


def test_a_project_with_lfs_gets_no_warning_and_no_without(loopeng, repo):
    repo.commit({".gitattributes": "*.psd filter=lfs\n"})
    assert [loopeng("init", name).err for name in ("health", "docs-drift")] == ["", ""]
    assert written(repo, "health").without == ()


def test_at_the_top_of_a_monorepo_it_names_the_projects_and_guesses_at_none(loopeng, repo):
    repo.commit(
        {"api/setup.py": "", "api/test_a.py": "def test_a(): ...", "web/package.json": "{}"}
    )
    result = loopeng("init", "--json")
    assert (result.objects[0]["commands"], "in api or web" in result.err) == ({}, True)
    assert "in api or web" in loopeng("init", "fix-tests").refusal(1)


def test_a_tag_with_the_branchs_name_and_a_manifest_among_the_tests_mislead_nothing(loopeng, repo):
    repo.commit({"tests/test_a.py": "def test_a(): ...", "tests/package.json": "{}"})
    repo.git("tag", "main")
    [made] = loopeng.json("init")
    assert ("pytest" in made["commands"]["tests"], '"branch": "main"' in made["next"][3]) == (
        True,
        True,
    )


def test_it_shows_what_it_found_and_overwrites_nothing(loopeng, repo):
    repo.commit(GO)
    output = loopeng("init").out
    assert ("go test ./..." in output, "  loopeng run health\n" in output) == (True, True)
    repo.write({f"{FOLDER}/health.md": "mine"})
    assert "already exists" in loopeng("init").refusal(1)
    assert Path(FOLDER, "health.md").read_text() == "mine"


def test_outside_a_repository_it_says_so_but_still_lists(loopeng, tmp_path):
    assert "is not in a git checkout" in loopeng("init").refusal(2)
    assert not (tmp_path / ".loopeng").exists()
    assert all(f"\n{name} " in loopeng("init", "--list").out for name in ("health", "migration"))


def test_a_loop_that_cannot_work_says_what_is_missing(loopeng, repo):
    repo.commit(GO)
    lacking = {one["name"]: one["lacks"] for one in loopeng.json("init", "--list") if one["lacks"]}
    assert list(lacking) == ["type-ratchet"]
    assert "no type checker was found" in loopeng("init", "type-ratchet").refusal(1)
    assert not Path(".loopeng").exists()


@pytest.mark.parametrize(
    ("words", "output"),
    [
        (["fix-test"], "the nearest is 'fix-tests'"),
        (["../health"], "has no loop"),
        (["--model", "a/b"], "health uses no model"),
        (["docs-drift", "--model", "a\nlevel: L3"], "is not a model name"),
        (["health", "--list"], "cannot be used with NAME"),
    ],
)
def test_a_wrong_call_is_one_sentence(loopeng, repo, words, output):
    assert output in loopeng("init", *words).refusal(2)


def test_a_broken_manifest_is_named(loopeng, repo):
    repo.commit({"package.json": "{,"})
    assert "package.json cannot be read" in loopeng("init").refusal(2)


@pytest.mark.parametrize("key", MODELS)
def test_the_model_is_one_with_a_price_whose_key_is_set(loopeng, repo, monkeypatch, key):
    monkeypatch.setenv(key, "not-a-key")
    [made] = loopeng.json("init", "docs-drift")
    assert made["next"][0].startswith("git add")
    assert Provider(written(repo, "docs-drift").maker[0].model, {}).vendor in key.lower()


def test_with_no_key_it_says_which_to_set(loopeng, repo):
    assert loopeng.json("init", "docs-drift")[0]["next"][0] == "export ANTHROPIC_API_KEY=..."


@pytest.mark.parametrize("odd", ["it's: a #1 {{ b }}", '-é "$(x)" \\ *', "null"])
def test_odd_folders_and_models_come_through_whole(loopeng, repo, monkeypatch, odd):
    files = {"pyproject.toml": "[tool.ruff]\n[tool.mypy]", "uv.lock": "", "test_a.py": "def test_"}
    repo.commit({f"{odd}/{name}": text for name, text in files.items()})
    monkeypatch.chdir(repo.path / odd)
    for name, entry in ENTRIES.items():
        loopeng.json("init", name, *([] if entry.model == "none" else [f"--model={odd}"]))
    assert len(loopeng.json("validate")) == len(ENTRIES)
    loop = written(repo, "fix-tests")
    assert (loop.maker[0].model, shlex.split(loop.setup.run)[:2]) == (odd, ["cd", f"./{odd}"])
    repo.commit()
    script = (
        f'uv() {{ pwd; false; }}; sh() {{ eval "$2"; }}\n{written(repo, "health").maker[0].command}'
    )
    output = subprocess.run(["sh", "-c", script], cwd=repo.path, capture_output=True, text=True)
    assert output.stdout.count(f"      {repo.path / odd}\n") == 3
