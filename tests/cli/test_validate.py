from tests.support.repos import loop_text


def test_validate_lists_five_firings_in_utc(loopeng, repo):
    repo.add_loop(schedule="0 * * * *", timezone="America/Los_Angeles")
    [found] = loopeng.json("validate", "--at", "2026-11-01T07:30Z")
    assert found["next"] == [f"2026-11-01T{hour:02}:00:00Z" for hour in range(8, 13)]


def test_a_wrong_file_is_status_2_and_the_others_are_still_checked(loopeng, repo):
    repo.add_loop("broken", schedule="0 0 31 2 *")
    repo.add_loop("healthy")
    result = loopeng("validate", "--json")
    assert "broken.md:5: " in result.refusal(2)
    assert [found["valid"] for found in result.objects] == [False, True]


def test_a_fleet_file_is_checked_with_its_loops(loopeng, fleet, tmp_path):
    (tmp_path / "audit.md").write_text("Audit it.")
    file = fleet(loops=[{"file": "audit.md", "repos": "shop"}])
    assert "audit.md:1: " in loopeng("validate", file).refusal(2)


FLEET = """\
repos:
  shop:
    url: ../shop
    max_level: L4
    forge: {kind: gitea}
    hosts: [pypi.org]
    credentials: {example.com: INDEX_LOGIN}
  site: {uri: ../site}
loops:
  - {file: audit.md, repos: [shop, sight]}
  - {file: gone.md, repos: shop}
  - {file: good.md, repo: site}
mcp:
  tracker: {url: ftp://tracker, secrets: TRACKER_TOKEN, tools: search}
"""
AUDIT = """\
---
level: L2
maker: {command: ./audit, turns: 3}
timeout: soon
---
"""


def test_every_mistake_of_a_fleet_and_its_loops_is_reported_at_once(loopeng, tmp_path):
    files = {"fleet.yml": FLEET, "audit.md": AUDIT, "good.md": loop_text()}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    result = loopeng("validate", tmp_path / "fleet.yml", "--json")
    fleet, audit, good = result.objects
    errors = fleet["errors"] + audit["errors"]
    assert [error.removeprefix(f"{tmp_path}/").split(": ")[:2] for error in errors] == [
        ["fleet.yml:4", "`repos.shop.max_level`"],
        ["fleet.yml:5", "`repos.shop.forge.kind`"],
        ["fleet.yml:7", "`repos.shop.credentials.example.com`"],
        ["fleet.yml:8", "`repos.site.uri`"],
        ["fleet.yml:10", "`loops.repos`"],
        ["fleet.yml:11", "`loops.file`"],
        ["fleet.yml:12", "`loops.repo`"],
        ["fleet.yml:14", "`mcp.tracker.secrets`"],
        ["fleet.yml:14", "`mcp.tracker.url`"],
        ["audit.md:2", "`level`"],
        ["audit.md:3", "`maker.turns`"],
        ["audit.md:4", "`timeout`"],
        ["audit.md:5", "the task is missing; write it below this line"],
    ]
    assert (fleet["error"], good["valid"], good["errors"]) == (errors[0], True, [])
    assert result.status == 2
    assert result.err.splitlines() == [f"error: {error}" for error in errors]


def test_another_command_gives_the_first_mistake_and_counts_the_rest(loopeng, tmp_path):
    (tmp_path / "audit.md").write_text(AUDIT)
    said = loopeng("run", tmp_path / "audit.md").refusal(2)
    assert "audit.md:2: `level`" in said
    assert "(and 3 more; `loopeng validate` lists all)" in said
