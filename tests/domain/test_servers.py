import pytest

from loopeng.domain.servers import missing_server


@pytest.mark.parametrize(
    ("output", "server"),
    [
        ("Error 111 connecting to localhost:6379. Connection refused.", "Redis"),
        ("Error: connect ECONNREFUSED ::1:6379", "Redis"),
        ("[Errno 111] Connect call failed ('127.0.0.1', 5432)", "PostgreSQL"),
        ('server at "localhost" (127.0.0.1), port 5432 failed: Connection refused', "PostgreSQL"),
        ('socket "/run/.s.PGSQL.5432" failed\n\tIs the server running locally', "PostgreSQL"),
        ("dial tcp [::1]:5432: connect: connection refused", "PostgreSQL"),
        ("connect ECONNREFUSED 127.0.0.1:63790", None),
        ("connect ECONNREFUSED db.example:5432", None),
        ("assert url == 'redis://localhost:6379'", None),
    ],
)
def test_a_refused_connection_to_a_usual_port_names_its_server(output, server):
    assert missing_server(output) == server
