import pytest

from loopeng.workspace.egress.upstream import proxy_for, workers_proxy_variables


def test_the_workers_variables_are_split_by_whether_they_hold_a_password():
    plain = {"http_proxy": "http://me@proxy:3128", "NO_PROXY": "::1,a:80", "ALL_PROXY": ""}
    secret = {"HTTPS_PROXY": "http://me:a/b@c@proxy", "all_proxy": "me:word@proxy:1"}
    assert workers_proxy_variables(plain | secret | {"GOPROXY": "off"}) == (plain, secret)


@pytest.mark.parametrize(
    ("environ", "is_tls", "expected"),
    [
        ({"HTTPS_PROXY": "http://a:1/", "HTTP_PROXY": "b"}, True, ("a", 1)),
        ({"HTTPS_PROXY": "http://a:1/", "HTTP_PROXY": "b"}, False, ("b", 80)),
        ({"HTTPS_PROXY": "a:1", "https_proxy": "[::1]:2"}, True, ("::1", 2)),
        ({"HTTP_PROXY": "a:1", "ALL_PROXY": "b:2"}, True, ("b", 2)),
        ({"HTTPS_PROXY": "a:1", "https_proxy": ""}, True, None),
        ({"HTTPS_PROXY": "a:1"}, False, None),
    ],
)
def test_the_scheme_picks_the_variable_and_lower_case_wins(environ, is_tls, expected):
    proxy = proxy_for(environ, "index.test", 443, is_tls=is_tls)
    assert (proxy and (proxy.name, proxy.port)) == expected


@pytest.mark.parametrize(
    ("no_proxy", "name", "is_direct"),
    [
        ("*", "index.test", True),
        ("a.example, Index.Test", "index.test", True),
        ("test", "index.test", True),
        (".test", "index.test", True),
        ("*.test", "index.test", True),
        ("dex.test", "index.test", False),
        ("index.test:443", "index.test", True),
        ("index.test:80", "index.test", False),
        (", ,.", "index.test", False),
        ("127.0.0.0/8", "127.0.0.2", True),
        ("127.0.0.0/8", "index.test", False),
        ("::1", "::1", True),
        ("[::1]:443", "::1", True),
        ("::1", "127.0.0.1", False),
    ],
)
def test_no_proxy_takes_domains_ports_addresses_and_ranges(no_proxy, name, is_direct):
    environ = {"HTTPS_PROXY": "proxy:1", "NO_PROXY": no_proxy}
    assert (proxy_for(environ, name, 443, is_tls=True) is None) == is_direct
