"""What no candidate may hold, and what is never stored."""

import base64

import pytest

KEY = "a-providers-key-0123456789"


@pytest.mark.parametrize(
    ("maker", "said"),
    [
        ("cat given > config", "config now contains the secret SOME_API_KEY"),
        ("base64 given > config", "config now contains the secret SOME_API_KEY"),
        ("touch $(cat given)", "[SOME_API_KEY] now contains the secret"),
        (
            "(echo -----BEGIN RSA PRIVATE KEY-----; seq 99 | base64) > id",
            "id now contains a private key",
        ),
        ("head -c 5000001 /dev/zero > huge", "huge is larger than `allow.max_file`, 5MB"),
        ("truncate -s 110MB huge", "more than 100 MiB: huge has 110MB"),
        ("ln -s /etc/passwd out", "out is a link out"),
        ("ln -s ../.. tests/out", "tests/out is a link out"),
        ("ln -s . here; ln -s here/.. out", "out is a link out"),
        ("ln -s .git/hooks out", "out is a link out"),
    ],
)
def test_a_candidate_is_refused_even_with_gate_edits(attempt, monkeypatch, maker, said):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    run = attempt(maker, "true", allow={"gate_edits": True}, files={"given": KEY})
    assert said in run["reason"]
    assert KEY not in str(run)


def test_a_known_secret_is_in_nothing_that_is_stored(attempt, home, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    monkeypatch.setenv("SOME_URL", "redis://:short@host")
    tell = "cat given; base64 given; cat given >&2"
    run = attempt(
        f"{tell}; echo >> given", f"{tell}; false", files={"given": f"{KEY}\nredis://:short@host\n"}
    )
    assert "[SOME_API_KEY]" in run["attempts"][0]["summary"]
    stored = b"".join(file.read_bytes() for file in home.glob("loopeng.db*"))
    for form in (KEY.encode(), base64.b64encode(KEY.encode())[:20], b":short@"):
        assert form not in stored


def test_a_protected_folder_cannot_come_in_as_a_link(attempt):
    maker = "mkdir mine; touch mine/config.toml; ln -s mine .cargo"
    assert ".cargo configures tests" in attempt(maker, "true")["reason"]
