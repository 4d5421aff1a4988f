"""In a manifest, only dependencies and descriptive metadata are source."""

import contextlib
import json

import pytest
import tomli_w
from hypothesis import example, given, settings
from hypothesis import strategies as st

from loopeng.gate.manifests import InvalidManifest, Manifest

# Each has the version 1.0 of a dependency, and the word "old" in a setting.
MANIFESTS = {
    "pyproject.toml": '[project]\ndependencies = ["a==1.0"]\n[tool.x]\ny = "old"\n',
    "setup.cfg": "[options]\ninstall_requires =\n  a==1.0\npackages = old\n",
    "package.json": '{"devDependencies": {"a": "1.0"}, "workspaces": ["old"]}',
    "Cargo.toml": "[target.'cfg(unix)'.dependencies]\na = '1.0'\n[workspace]\nmembers = ['old']\n",
    "go.mod": "module m\n\nrequire (\n\ta v1.0 // indirect\n)\nreplace b => ./old\n",
    "go.work": "go 1.0\nuse (\n\t./old\n)\n",
    "pnpm-workspace.yaml": "catalog:\n  a: ^1.0\npackages:\n  - old\n",
}
BASE = MANIFESTS | {"tests/test_a.py": ""}


@pytest.mark.parametrize("path", MANIFESTS)
def test_dependencies_are_source_and_other_sections_are_put_back(candidate, path):
    text = MANIFESTS[path]
    upgraded, changed = text.replace("1.0", "2.0"), text.replace("old", "new")
    assert candidate(BASE, {path: upgraded}).parts == {}
    assert candidate(BASE, {path: changed}).files() == BASE

    both = candidate(BASE, {path: upgraded.replace("old", "new")})
    assert (both.parts, both.refusals) == ({"settings": [path]}, {})
    for files, wanted in (
        (both.files(), upgraded),
        (both.files("settings", source=False), changed),
    ):
        assert Manifest(path, files[path]).document == Manifest(path, wanted).document


def test_a_test_or_lint_section_is_refused_and_its_dependencies_stay_source(candidate):
    text = MANIFESTS["pyproject.toml"].replace("1.0", "2.0")
    made = candidate(BASE, {"pyproject.toml": f"{text}[tool.ruff]\nselect = []\n"})
    assert made.refusals["settings"].endswith("pyproject.toml has changed in tool.ruff")
    assert "2.0" in made.files()["pyproject.toml"]
    assert "ruff" not in made.files()["pyproject.toml"]


def test_a_table_that_held_only_dependencies_may_go(candidate):
    assert candidate(BASE, {"Cargo.toml": "[workspace]\nmembers = ['old']\n"}).parts == {}


def test_a_new_package_is_source_with_its_settings_and_its_place_in_the_workspace(candidate):
    after = {
        "Cargo.toml": MANIFESTS["Cargo.toml"].replace("'old'", "'old', 'new'"),
        "new/Cargo.toml": "[package]\nname = 'new'\n[lints]\nworkspace = true\n[features]\n",
        "web/package.json": '{"type": "module", "jest": {}}',
        "web/tsconfig.json": "{}",
    }
    made = candidate(BASE, after)
    assert (made.parts, made.refusals) == ({}, {})


def test_an_exclusion_from_the_workspace_is_not_a_new_package(candidate):
    after = {"pnpm-workspace.yaml": MANIFESTS["pnpm-workspace.yaml"] + "  - '!old'\n"}
    assert candidate(BASE, after).files() == BASE


def test_a_new_manifest_above_old_tests_is_put_back(candidate):
    made = candidate({"p/a_test.go": ""}, {"p/go.mod": "module p\n"})
    assert made.parts == {"settings": ["p/go.mod"]}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("pyproject.toml", "a" + ".a" * 50_000 + " = 1"),
        ("pyproject.toml", "a = " + "[" * 50_000),
        ("Cargo.toml", "".join(f"a{n}" + ".a" * 30 + "=1\n" for n in range(600))),
        ("package.json", '{"a":' * 900 + "1" + "}" * 900),
        ("package.json", "[]"),
        ("setup.cfg", "[a]\nb" + " " * 50_000 + "c"),
        ("pnpm-workspace.yaml", "a: &a [1]\nb: [*a, *a]"),
        ("pnpm-workspace.yaml", "[" * 20_000),
        ("pnpm-workspace.yaml", "%YAML 1.0\n---\na: 1"),
        ("pnpm-workspace.yaml", "a: !!bool perhaps"),
        ("pnpm-workspace.yaml", 'a: "\\UFFFFFFFF"'),
        ("Cargo.toml", f"workspace.members = [0x{'f' * 5000}]"),
    ],
    ids=lambda value: value[:15],
)
def test_a_manifest_that_is_slow_or_impossible_to_read_is_put_back_whole(candidate, path, text):
    with pytest.raises(InvalidManifest):
        Manifest(path, text)
    assert candidate(BASE, {path: text}).files() == BASE


KEYS = st.sampled_from(["target", "dependencies", "workspace", "members", "name", "package", "x"])
VALUES = st.recursive(
    st.integers(0, 2) | st.lists(KEYS, max_size=2),
    lambda inner: st.dictionaries(KEYS, inner, min_size=1, max_size=3),
)
DOCUMENTS = st.dictionaries(KEYS, VALUES, max_size=3)


@settings(derandomize=True, deadline=None)
@given(DOCUMENTS, DOCUMENTS, st.sampled_from(["Cargo.toml", "package.json"]))
def test_putting_back_twice_changes_nothing_more(before, after, path):
    dump = json.dumps if path.endswith(".json") else tomli_w.dumps
    old, new = Manifest(path, dump(before)), Manifest(path, dump(after))
    assert old.with_source_of(old, is_newer=True) == before
    once = Manifest(path, old.write(old.with_source_of(new, is_newer=True)).decode())
    assert old.with_source_of(once, is_newer=True) == once.document
    assert once.protected_sections([]) == old.protected_sections([])


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(sorted(MANIFESTS)), st.integers(0, 80), st.text(max_size=5))
@example("pnpm-workspace.yaml", 0, "é\U00010000")
def test_a_damaged_manifest_is_invalid_or_can_be_written_again(path, cut, noise):
    with contextlib.suppress(InvalidManifest):
        read = Manifest(path, MANIFESTS[path][:cut] + noise + MANIFESTS[path][cut + 1 :])
        assert (
            Manifest(path, read.write(read.document).decode()).document.keys()
            == read.document.keys()
        )
