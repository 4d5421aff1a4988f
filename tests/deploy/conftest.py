import pytest

from tests.deploy.compose import Compose
from tests.deploy.host import Host
from tests.deploy.kubernetes import Helm


@pytest.fixture
def compose(tmp_path):
    return Compose(tmp_path / "installation")


@pytest.fixture
def helm(tmp_path):
    return Helm(tmp_path)


@pytest.fixture
def host(tmp_path):
    with Host(tmp_path / "containers") as host:
        yield host
