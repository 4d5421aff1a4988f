import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopeng.domain.document import InvalidFile
from loopeng.domain.fleet import Fleet
from loopeng.domain.fleet_file import parse_fleet
from loopeng.domain.roles import Person, Role, Teams

REPOS = "repos: {shop: {url: a, owner: payments}}\n"
SSO = "sso: {client_id: a, client_secret: S, "
_TEAMS = st.none() | st.frozensets(st.sampled_from("abc"), min_size=1)


def read(text):
    return parse_fleet(text, "fleet.yml", None)


@given(st.lists(st.tuples(st.sampled_from(Role), _TEAMS)), st.sampled_from([None, *"abc"]))
def test_a_role_holds_in_a_team_only_if_one_grant_gives_both(grants, owner):
    person = Person("eli", tuple((role, Teams(names)) for role, names in grants))
    there = [role for role, names in grants if names is None or owner in names]
    assert (owner in person.teams_as(Role.VIEWER)) == bool(there)
    assert (owner in person.teams_as(Role.REVIEWER)) == bool(set(there) - {Role.VIEWER})
    assert (owner in person.teams_as(Role.ADMIN)) == (Role.ADMIN in there)


def test_an_operator_that_an_earlier_version_stored_is_an_admin_of_all_teams():
    for fleet in (Fleet.from_json('{"operators": {"dana": "T"}}'), read("operators: {dana: T}")):
        dana = fleet.operators["dana"]
        assert (dana.token, dana.role, dana.teams, fleet.has_teams) == ("T", "admin", None, False)


def test_an_entrys_own_key_replaces_the_default_whole():
    fleet = read(
        "defaults: {owner: payments, max_level: L3, forge: {kind: github, token: T}}\n"
        "repos: {a: {url: a}, b: {url: b, max_level: L2, forge: {kind: git}}}\n"
        "operators: {eli: {token: E, role: Reviewer, teams: payments}}"
    )
    found = [(one.owner, one.max_level, one.forge.token) for one in fleet.repos.values()]
    assert found == [("payments", "L3", "T"), ("payments", "L2", None)]
    assert Fleet.from_json(fleet.to_json()).model_dump() == fleet.model_dump()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (REPOS + "operators: {eli: {token: T, role: owner}}", "'owner' is not a role"),
        (REPOS + "operators: {eli: {token: T, teams: [payments]}}", "add `role`"),
        (REPOS + "operators: {eli: {token: T, role: viewer, teams: []}}", "the list is empty"),
        (REPOS + "operators: {eli: {token: T, role: viewer, teams: }}", "has no value"),
        (REPOS + "operators: {eli: {token: T, role: viewer, team: a}}", "write `teams`"),
        (REPOS + "operators: {eli: {token: T, role: viewer, teams: Payments}}", "is payments"),
        (REPOS + SSO + "issuer: 'https://a', groups: {g: {teams: payments}}}", "is required"),
        (REPOS + SSO + "issuer: 'https://a', groups: {g: {role: admin, teams: x}}}", "no `owner`"),
        (REPOS + SSO + "issuer: 'http://a.example', groups: {g: admin}}", "https URL"),
        (REPOS + SSO + "issuer: 'http://localhost.example', groups: {g: admin}}", "https URL"),
        (REPOS + "operators: {eli: viewer}", "an admin's token"),
        (REPOS + "operators: {dana: T, eli: {token: T, role: viewer}}", "give each their own"),
        (REPOS + "defaults: {forge: {kind: git, repo: a/b}}", "each repository has its own"),
        (REPOS + "teams: {payments: {mcp: [mail]}}", "'mail' is not under `mcp`"),
        (REPOS + "teams: {payments: {max_running: 0}}", "at least 1"),
        (REPOS + "defaults: {url: a}", "each repository has its own"),
        (
            "defaults: {hosts: [a.example]}\nrepos: {a: {url: a, credentials: {b.example: B}}}",
            "`repos.a.credentials.b.example`: b.example is not under `hosts`",
        ),
    ],
)
def test_a_mistake_that_would_widen_or_lose_a_limit_is_an_error(text, message):
    with pytest.raises(InvalidFile) as refused:
        read(text)
    [error] = refused.value.errors
    assert error.startswith("fleet.yml:2: ")
    assert message in error


def test_with_teams_a_repository_with_no_owner_is_warned_of():
    repos = "repos: {shop: {url: a, owner: payments}, docs: {url: b}}\n"
    assert list(parse_fleet(repos, "fleet.yml", None).warnings) == []
    fleet = parse_fleet(repos + "teams: {payments: {max_running: 1}}", "fleet.yml", None)
    assert list(fleet.warnings) == ["docs has no `owner`, so no team's limit applies"]
