import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from loopeng.domain.hosts import ExactHost, Host, HostRules, is_public, join, matches, parse, split

entry = TypeAdapter(Host).validate_python
labels = st.from_regex(r"[a-w][a-z0-9-]{0,8}", fullmatch=True)
names = st.lists(labels, min_size=1, max_size=4).map(".".join)
hosts = names | st.ip_addresses().map(str)
ports = st.integers(1, 65535)
NOT_PUBLIC = [
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"),
    *("172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"),
    *("::/96", "64:ff9b:1::/48", "2001::/32", "fc00::/7", "fe80::/10", "fec0::/10", "ff00::/8"),
]
not_public = st.one_of(*(st.ip_addresses(network=network) for network in NOT_PUBLIC))


@given(hosts, st.none() | ports)
def test_an_entry_is_read_the_same_in_any_case(name, port):
    assert split(entry(f" {join(name, port).upper()} ")) == (name, port)


@given(names, ports)
def test_a_final_dot_names_the_same_host(name, port):
    assert parse(f"{name}.:{port}", 80) == parse(name, port) == (name, port)


@given(st.ip_addresses(v=6))
def test_an_ipv6_address_has_one_spelling(address):
    assert parse(f"[{address.exploded}]", 80) == (str(address), 80)


@given(st.ip_addresses(v=4))
def test_other_spellings_of_an_ipv4_address_are_invalid(address):
    number, (first, *rest) = int(address), address.packed
    tail = ".".join(map(str, rest))
    short = f"{first}.{number & 0xFFFFFF}"
    for text in (str(number), hex(number), f"0{first:o}.{tail}", f"{first:#x}.{tail}", short):
        assert parse(text, 80) is None


@given(st.text() | st.text("aK1.:[]%@/ \r\n\N{KELVIN SIGN}\N{ARABIC-INDIC DIGIT ONE}", max_size=8))
def test_any_text_is_invalid_or_gives_a_host_that_is_safe_to_print(text):
    if host := parse(text, 80):
        assert set(join(*host)) <= set("abcdefghijklmnopqrstuvwxyz0123456789_-.:[]")
        assert parse(join(*host), 1) == host


@pytest.mark.parametrize(
    "text",
    [
        *("", "*", "*.", "*.:80", "a.*.test", "*a.test", "*.0.0.1", "*.[::1]", "::1", "[:::]"),
        *("https://a.test", "a.test/simple", "me@a.test", "a.test:0", "a.test:65536", "a..test"),
        *("a" * 64, "a." * 127 + "a", "bücher.test"),
    ],
)
def test_an_entry_that_is_no_host_is_invalid(text):
    with pytest.raises(ValidationError, match="this is not a host"):
        entry(text)


def test_a_credential_takes_no_wildcard():
    with pytest.raises(ValidationError, match="one exact host"):
        TypeAdapter(ExactHost).validate_python("*.a.test")


@given(names, names)
def test_a_wildcard_matches_only_names_below_its_domain(below, domain):
    wildcard = [entry(f"*.{domain}")]
    assert matches(wildcard, f"{below}.{domain}", 443)
    assert not matches(wildcard, domain, 443)
    assert not matches(wildcard, f"x{domain}", 443)
    assert not matches(wildcard, f"{below}.{domain}.x", 443)
    assert not matches([domain], f"{below}.{domain}", 443)


@given(hosts, ports, ports | st.sampled_from([80, 443]))
def test_an_entry_matches_its_own_port_or_else_80_and_443(name, own, port):
    assert matches([join(name, own)], name, own)
    assert matches([join(name, own)], name, port) == (port == own)
    assert matches([join(name, None)], name, port) == (port in (80, 443))


@given(not_public)
def test_loopback_link_local_private_and_reserved_addresses_are_not_public(address):
    assert not is_public(str(address))


@given(st.ip_addresses(v=4) | not_public.filter(lambda address: address.version == 4))
def test_an_ipv4_address_within_ipv6_is_treated_as_ipv4(address):
    six_to_four = ipaddress.IPv6Address(0x2002 << 112 | int(address) << 80)
    for wrapped in (f"::ffff:{address}", f"64:ff9b::{address}", str(six_to_four)):
        assert is_public(wrapped) == is_public(str(address))


@pytest.mark.parametrize("address", ["11.0.0.1", "172.32.0.1", "2a00::1"])
def test_a_public_address_needs_no_entry_in_the_fleet_file(address):
    assert HostRules().address_refusal("a.test", 443, address) is None


@given(not_public.map(str))
def test_another_address_needs_an_entry_for_that_name_and_port(address):
    rules = HostRules(allowed=("a.test", "b.test"), private=("a.test:443",))
    assert rules.address_refusal("a.test", 443, address) is None
    assert address in rules.address_refusal("a.test", 80, address)
    assert address in rules.address_refusal("b.test", 443, address)


lists = st.none() | st.lists(st.sampled_from("abc")).map(tuple)


@given(lists, lists, st.sampled_from("abc"))
def test_a_host_must_be_in_each_list_that_is_set(allowed, ceiling, name):
    is_in_both = all(entries is None or name in entries for entries in (allowed, ceiling))
    assert (HostRules(allowed, ceiling).refusal(name, 443) is None) == is_in_both


@pytest.mark.parametrize(
    ("name", "port", "is_tls", "variable"),
    [
        ("a.test", 443, True, "A"),
        ("a.test", 443, False, None),
        ("a.test", 80, False, None),
        ("a.test", 8443, True, None),
        ("x.a.test", 443, True, None),
        ("b.test", 8080, False, "B"),
        ("b.test", 8080, True, "B"),
        ("b.test", 443, True, None),
    ],
)
def test_a_credential_needs_tls_unless_its_entry_names_the_port(name, port, is_tls, variable):
    rules = HostRules(credentials={"a.test": "A", "b.test:8080": "B"})
    assert rules.credential(name, port, is_tls) == variable
