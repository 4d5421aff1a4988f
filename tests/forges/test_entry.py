import json
import subprocess
import sys
from importlib import import_module

import pytest

from loopeng.domain.document import read_yaml
from loopeng.domain.errors import ActionRequired, Invalid
from loopeng.domain.forge import HOSTED_KINDS, ForgeEntry
from loopeng.domain.schema import validate
from loopeng.forges.base import Forge
from loopeng.forges.registry import forge_for, webhook_for
from tests.support.forge_server import Reply


@pytest.mark.parametrize(
    ("kind", "url", "api"),
    [
        ("github", "git@github.com:Acme/shop.git", "https://api.github.com"),
        ("github", "https://me@GitHub.com/Acme/shop/", "https://api.github.com"),
        ("github", "ssh://git@ssh.github.com:443/Acme/shop.git", "https://api.github.com"),
        ("github", "acme@acme.ghe.com:Acme/shop.git", "https://api.acme.ghe.com"),
        ("github", "https://git.example.com:8443/Acme/shop", "https://git.example.com:8443/api/v3"),
        ("github", "git@github.com.example.com:Acme/shop", "https://github.com.example.com/api/v3"),
        ("gitea", "http://[::1]:3000/Acme/shop.git", "http://[::1]:3000/api/v1"),
        ("gitea", "https://example.com/a/git/Acme/shop.git/", "https://example.com/a/git/api/v1"),
        ("gitea", "ssh://git@example.com:2222/Acme/shop.git", "https://example.com/api/v1"),
    ],
)
def test_the_api_and_the_name_follow_from_the_url(kind, url, api):
    entry = ForgeEntry(kind=kind, token="TOKEN")
    root = import_module(f"loopeng.forges.{kind}.client").api_root(url)
    assert (root, entry.repo_at(url)) == (api, "Acme/shop")


def test_what_a_url_does_not_tell_is_asked_for(deadline, receiver, monkeypatch):
    entry = ForgeEntry(kind="github", token="TOKEN")
    for path in ("/srv/acme/shop.git", "file:///srv/acme/shop/.git"):
        assert entry.repo_at(path) == "acme/shop"
        with pytest.raises(ActionRequired, match="as `api`"):
            forge_for(path, entry, deadline)
    for url in ("https://example.com/shop.git", "../shop", "shop"):
        with pytest.raises(ActionRequired, match="set `repo`"):
            entry.repo_at(url)
    monkeypatch.setenv("TOKEN", "token")
    given = ForgeEntry(kind="gitea", token="TOKEN", api=f"{receiver.url}/api/v1/", repo="a/b")
    receiver.fail("GET /api/v1/repos/a/b/issues/1$", Reply(200, {"state": "open"}))
    assert forge_for("shop", given, deadline).is_open(1)


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"kind": "github"}, "add `token`"),
        ({"kind": "github", "token": "not a name"}, "only the name of a variable"),
        ({"kind": "github", "token": "T", "app": {"id": 1, "key": "K"}}, "not both"),
        ({"kind": "gitea", "app": {"id": 1, "key": "K"}}, "only GitHub"),
        ({"kind": "git", "token": "T"}, "plain git has no API"),
        ({"kind": "gitea", "token": "T", "repo": "acme/.."}, "OWNER/NAME"),
    ],
)
def test_keys_that_do_not_fit_are_refused(keys, remedy):
    with pytest.raises(Invalid, match=remedy):
        validate(ForgeEntry, read_yaml(json.dumps(keys), "fleet.yml"))


@pytest.mark.parametrize("entry", [None, ForgeEntry(kind="git", webhook_secret="HOOK")])
def test_plain_git_has_no_pull_requests_and_trusts_nobody(entry, deadline):
    forge = forge_for("https://example.com/acme/shop", entry, deadline)
    assert forge.open_pull("loopeng/fix", "main", "Title", "Body") is None
    assert (forge.git_login(), forge.may_write("anyone"), list(forge.issues("x"))) == (
        {},
        False,
        [],
    )
    with pytest.raises(ActionRequired, match="add `forge` for it"):
        forge.merge(1, "0" * 40)


def test_plain_git_and_webhooks_import_no_http_client():
    code = (
        "import sys, loopeng.forges.webhooks, loopeng.forges.registry as registry;"
        "registry.forge_for('shop', None, None); registry.webhook_for({});"
        "print({'httpx', 'jwt'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("kind", HOSTED_KINDS)
def test_every_listed_kind_has_a_folder_with_a_complete_client_and_a_webhook(kind, deadline):
    forge = forge_for("https://example.com/acme/shop", ForgeEntry(kind=kind, token="T"), deadline)
    inherited = {name for name, one in vars(Forge).items() if getattr(type(forge), name, 0) is one}
    optional = {"complete", "issue_updates", "pull_updates"}
    assert {name for name in inherited if not name.startswith("_")} <= optional
    webhook = import_module(f"loopeng.forges.{kind}.payloads").Webhook
    assert webhook_for({"x-github-event": "push", webhook.EVENT_HEADER: "push"}) is webhook
