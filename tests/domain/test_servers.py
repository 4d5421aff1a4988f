import pytest

from loopeng.domain.run import CheckResult
from loopeng.domain.servers import missing_server

LOGGED = "WARNING Error 111 connecting to localhost:6379. Connection refused."


@pytest.mark.parametrize(
    ("line", "server"),
    [
        (
            "E   redis.ConnectionError: Error 111 connecting to localhost:6379. Connection refused",
            "Redis",
        ),
        ("  Error: connect ECONNREFUSED ::1:6379", "Redis"),
        ("ConnectionRefusedError: Connect call failed ('127.0.0.1', 5432)", "PostgreSQL"),
        (
            'OperationalError: at "localhost" (127.0.0.1), port 5432: Connection refused',
            "PostgreSQL",
        ),
        ('psql: error: socket "/run/.s.PGSQL.5432" failed\n\tIs it running locally', "PostgreSQL"),
        ("panic: dial tcp [::1]:5432: connect: connection refused", "PostgreSQL"),
        ("Error: connect ECONNREFUSED 127.0.0.1:63790", None),
        ("Error: connect ECONNREFUSED db.example:5432", None),
        ("AssertionError: assert url == 'redis://localhost:6379'", None),
        (LOGGED, None),
    ],
)
def test_an_error_about_a_refused_connection_to_a_usual_port_names_its_server(line, server):
    assert missing_server(CheckResult("tests", False, f"begun\n{line}\n\n1 failed\n")) == server


def test_a_failed_tests_message_or_the_last_line_names_the_server_too():
    assert missing_server(CheckResult("tests", False, "1 failed", finding=LOGGED)) == "Redis"
    assert missing_server(CheckResult("tests", False, f"begun\n{LOGGED}\n")) == "Redis"
