import base64

import pytest

from loopeng.workspace.secrets import Secrets


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


@pytest.mark.parametrize(
    ("header", "within"),
    [
        ("Bearer abc.def", "abc.def"),
        ("bearer  abc.def\n", "abc.def"),
        (basic("me:pass:word"), "pass:word"),
        (basic("me:pass:word"), basic("me:pass:word").removeprefix("Basic ")),
        (basic("me:pass word"), "pass%20word"),
        (basic("me:password").rstrip("="), "password"),
        (basic("a-token:"), "a-token"),
        ("Basic é-not-base64", "é-not-base64"),
    ],
)
def test_the_secret_within_an_authorization_header_is_masked_and_found(header, within):
    secrets = Secrets.of_worker(["AUTH"], {"AUTH": header})
    assert secrets.mask(f"<{within}>") == "<[AUTH]>"
    assert secrets.found_in(f"<{within}>".encode()) == {"AUTH"}


def test_a_user_name_a_scheme_and_a_tiny_password_are_not_masked_alone():
    secrets = Secrets.of_worker(["AUTH"], {"AUTH": basic("deploy:a")})
    assert secrets.mask("Basic deploy a deploy:a") == "Basic deploy a [AUTH]"


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "http_proxy", "all_proxy"])
@pytest.mark.parametrize("scheme", ["", "http://"])
def test_a_password_in_a_proxy_variable_is_a_secret(name, scheme):
    secrets = Secrets.of_worker((), {name: f"{scheme}me:long%40pass/word@proxy:3128"})
    assert secrets.mask("long%40pass/word long@pass/word proxy") == f"[{name}] [{name}] proxy"
    secrets = Secrets.of_worker((), {name: f"{scheme}me:short@proxy:3128"})
    assert secrets.mask("short me:short@proxy") == f"short me[{name}]proxy"
    assert not Secrets.of_worker((), {name: f"{scheme}me@proxy:3128"})
