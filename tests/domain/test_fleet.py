import pytest

from loopeng.domain.errors import Invalid
from loopeng.domain.fleet import Fleet
from loopeng.service.definitions import read_fleet
from tests.support.repos import loop_text

WHOLE = """\
repos:
  shop:
    url: ../shop
    secrets: NPM_TOKEN
    vars: {MODE: 010, CI: true}
  site: {url: "git@example.com:acme/site.git", branch: trunk, max_level: l1}
loops:
  - {file: bump.md, repos: [shop, site]}
models:
  local: {model: openai/qwen, api_base: "http://llm:8000/v1", price: {input: 0, output: 0.5}}
"""


def read(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "bump.md").write_text(loop_text())
    (folder / "fleet.yml").write_text(text)
    return read_fleet(folder / "fleet.yml")


def test_paths_count_from_the_file_and_values_stay_as_typed(tmp_path):
    fleet = read(tmp_path / "ops", WHOLE)
    assert fleet.repos["shop"].url == str(tmp_path / "shop")
    assert fleet.repos["shop"].vars == {"MODE": "010", "CI": "true"}
    assert fleet.repos["site"].url == "git@example.com:acme/site.git"
    assert list(fleet.loops_over("site")) == ["bump"]


def test_a_fleet_comes_back_whole_from_the_database_format(tmp_path):
    fleet = read(tmp_path, WHOLE)
    assert Fleet.from_json(fleet.to_json()) == fleet


@pytest.mark.parametrize(
    ("clean", "wrong", "line", "remedy"),
    [
        ("url: ../shop", "uri: ../shop", 3, "nearest valid key is `url`"),
        ("../shop", "https://me:hunter2@example.com/x", 3, "credential helper"),
        ("NPM_TOKEN", "npm-hunter2", 4, "only the name of a variable"),
        ("NPM_TOKEN", "LOOPENG_DATABASE_URL", 4, "set by loopeng"),
        ("[shop, site]", "[shop, sight]", 8, "not under `repos`"),
        ("bump.md", "gone.md", 8, "cannot read .*gone.md"),
        (", output: 0.5", "", 10, "required"),
        (WHOLE, "", 1, "the file is empty"),
    ],
)
def test_an_error_names_the_line_and_repeats_no_secret(tmp_path, clean, wrong, line, remedy):
    with pytest.raises(Invalid, match=f"fleet.yml:{line}: .*{remedy}") as caught:
        read(tmp_path, WHOLE.replace(clean, wrong))
    assert "hunter2" not in str(caught.value)


def test_a_submodules_path_counts_from_the_fleet_files_folder(fleet, tmp_path):
    file = fleet({"submodules": ["libs/one", "https://git.example/two"]})
    found = read_fleet(file).repos["shop"].submodules
    assert found == (f"{tmp_path}/libs/one", "https://git.example/two")
