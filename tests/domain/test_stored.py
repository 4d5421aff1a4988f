"""During an upgrade, an older worker reads what a newer version has stored."""

import json

import pytest

from loopeng.domain.change import Proposal
from loopeng.domain.document import read_yaml
from loopeng.domain.event import Event, Failure
from loopeng.domain.fleet import Fleet, McpServer, Repo, UnlistedRepo
from loopeng.domain.fleet_file import FleetFile
from loopeng.domain.loop_file import LoopFile
from loopeng.domain.schema import validate
from loopeng.domain.work_sources import EventFilter

FLEET = """\
repos:
  shop:
    url: git@example.com:acme/shop.git
    limits: {memory: 1GB}
    forge: {kind: github, app: {id: 1, key: APP_KEY}}
models: {local: {model: openai/qwen, price: {input: 0, output: 1}}}
agents: {mine: {run: my-agent, format: chat}}
mcp: {tracker: {url: "https://tracker.example/mcp", tools: search}}
"""
LOOP = LoopFile("fix.md", "text")
BY_NAME = {"repos", "models", "agents", "mcp", "operators", "vars", "env", "files", "at_base"}
BY_NAME |= {"teams", "groups", "rollouts"}


def with_new_keys(value, key=None):
    """Adds a key to every object, except those whose keys are names that a user chose."""
    if isinstance(value, list):
        return [with_new_keys(one) for one in value]
    if not isinstance(value, dict):
        return value
    new = {} if key in BY_NAME else {"added_later": {"any": [None]}}
    return {name: with_new_keys(one, name) for name, one in value.items()} | new


def fleet():
    written = validate(FleetFile, read_yaml(FLEET, "fleet.yml"))
    return Fleet(**dict(written) | {"loops": [(LOOP, ("shop",))]})


def proposal(repo):
    texts = dict.fromkeys(("commit", "branch", "base", "title", "summary", "fingerprint"), "x")
    return Proposal(**texts, at_base={"tests": False}, repo=repo, loop_file=LOOP)


@pytest.mark.parametrize(
    "value",
    [
        fleet(),
        proposal(Repo(url="/srv/shop")),
        proposal(UnlistedRepo(url="/srv/shop", unlisted=True)),
        Event.of_failure(Failure(name="tests"), "acme/shop", "0" * 40, "main"),
    ],
    ids=["fleet", "listed repository", "unlisted repository", "event"],
)
def test_unknown_keys_in_a_stored_value_are_ignored_at_any_depth(value):
    newer = json.dumps(with_new_keys(json.loads(value.to_json())))
    assert newer.count("added_later") > 1
    assert type(value).from_json(newer) == value


def test_unknown_keys_in_a_stored_event_filter_or_mcp_server_are_ignored():
    assert EventFilter.model_validate({"on": "push", "paths": ["src"]}) == EventFilter(on="push")
    server = fleet().mcp["tracker"]
    newer = json.dumps(with_new_keys(server.model_dump(mode="json")))
    assert McpServer.model_validate_json(newer) == server


def test_a_stored_value_is_not_held_to_rules_that_a_new_key_may_satisfy():
    stored = {"repos": {"shop": {"url": "/srv/shop", "forge": {"kind": "github", "oidc": "x"}}}}
    assert Fleet.from_json(json.dumps(stored)).repos["shop"].forge.kind == "github"
