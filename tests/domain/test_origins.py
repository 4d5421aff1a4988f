"""Which URL a submodule has, and whose credentials fetch it."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopeng.domain.errors import ActionRequired
from loopeng.domain.fleet import Fleet, Repo, UnlistedRepo
from loopeng.domain.origins import origin_for, resolve
from tests.support.repos import Repository

SHOP = "https://forge.test/acme/shop.git"
FORGE = {"kind": "gitea", "token": "SHOP_TOKEN"}
names = st.lists(st.sampled_from(["a", "lib.git", "b c", "..x"]), min_size=1, max_size=3)
parents = st.builds(
    lambda site, path, end: site + "/".join(path) + end,
    st.sampled_from(["https://h:8443/", "ssh://git@h/", "git@h:", "git@h:/", "/x/y/", "file:///"]),
    names,
    st.sampled_from(["", "/"]),
)
relatives = st.builds(
    lambda steps, path, end: "".join(steps) + "/".join(path) + end,
    st.lists(st.sampled_from(["./", "../"]), min_size=1, max_size=4),
    names,
    st.sampled_from(["", "/"]),
)


@settings(max_examples=60)
@given(parents, relatives)
def test_a_relative_url_is_resolved_as_git_resolves_it(parent, url):
    with tempfile.TemporaryDirectory() as folder:
        repo = Repository(Path(folder))
        repo.write({".gitmodules": f'[submodule "m"]\npath = m\nurl = {url}\n'})
        repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},m")
        try:
            ours = resolve(url, parent)
        except ActionRequired:
            # Git has then nothing left of the parent, and either fails or gives a relative path.
            assert url.count("../") > parent.rstrip("/").count("/")
            return
        repo.git("-c", f"remote.origin.url={parent}", "submodule--helper", "init")
        assert ours == repo.git("config", "submodule.m.url")


@pytest.mark.parametrize(
    "url",
    [
        *("ext::sh -c true", "fd::3", "--upload-pack=true", "-x:y", "ssh://-oProxyCommand=true/x"),
        *("ssh://-o@h/x", "h:-x", "https://h/a%0ab", "https://h/a\nb", "lib", "", "ftp://h/x"),
    ],
)
def test_a_url_that_could_run_a_command_is_refused_even_with_no_fleet(url):
    with pytest.raises(ActionRequired, match="is not a valid URL"):
        origin_for(url, UnlistedRepo(url=SHOP, unlisted=True), Fleet())


@pytest.mark.parametrize(
    ("ours", "theirs", "is_trusted"),
    [("web", "web", True), ("web", "pay", False), (None, None, False), ("web", None, False)],
)
def test_credentials_serve_only_repositories_with_the_same_named_owner(ours, theirs, is_trusted):
    library = Repo.model_construct(url="git@forge.test:acme/lib.git", owner=theirs)
    shop, written = Repo.model_construct(url=SHOP, owner=ours), "https://forge.test/acme/lib"
    origin = origin_for(written, shop, Fleet(repos={"shop": shop, "lib": library}))
    assert (origin.is_trusted, origin.url) == (is_trusted, library.url if is_trusted else written)


@pytest.mark.parametrize("url", ["acme/lib/../pay", "acme/lib2", "acme/lib/x", "acme/lib?/../pay"])
def test_a_listed_url_covers_no_other(url):
    shop = Repo(url=SHOP, submodules=["https://forge.test/acme/lib"])
    assert not origin_for(f"https://forge.test/{url}", shop, Fleet()).is_trusted


def test_a_repositorys_token_goes_to_no_other_server():
    urls = ["https://forge.test/a/lib", "https://other.test/a/lib", "https://forge.test:81/a/lib"]
    shop = Repo(url=SHOP, forge=FORGE, submodules=urls)
    assert [bool(origin_for(url, shop, Fleet()).forge) for url in urls] == [True, False, False]


def test_two_repositories_with_different_tokens_share_no_cache_of_a_submodule():
    listed = "https://forge.test/acme/deep.git"
    repos = (Repo(url=SHOP, submodules=listed, forge=FORGE | {"token": name}) for name in "ABA")
    first, second, third = (origin_for(listed, repo, Fleet()).cache_key for repo in repos)
    assert first == third != second
