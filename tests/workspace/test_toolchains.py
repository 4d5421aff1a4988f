import pytest

from loopeng.workspace.toolchains import Toolchains


@pytest.mark.parametrize(
    ("beside", "shown"),
    [([], "bin"), (["lib"], "."), (["lib", ".git"], "bin"), (["libexec", ".git", "shims"], ".")],
)
def test_an_installation_is_shown_whole_but_a_persons_project_is_not(tmp_path, beside, shown):
    for name in ("bin", *beside):
        (tmp_path / "thing" / name).mkdir(parents=True)
    found = Toolchains.on_path({"PATH": f"{tmp_path}/thing/bin", "HOME": f"{tmp_path}/me"})
    assert found.folders == (tmp_path / "thing" / shown,)


def test_a_folder_that_cannot_be_reached_is_skipped(tmp_path):
    beyond = f"{tmp_path}/{'x' * 300}"
    assert (
        Toolchains.on_path({"PATH": beyond, "PYENV_ROOT": beyond, "HOME": f"{tmp_path}/me"}).folders
        == ()
    )


def test_tools_are_told_of_the_certificates_that_they_can_read(tmp_path):
    given = {"SSL_CERT_FILE": "/etc/ssl/ours.pem", "PIP_CERT": f"{tmp_path}/mine.pem"}
    found = Toolchains.on_path({"PATH": "/bin", "HOME": str(tmp_path), **given})
    assert found.variables == {"PATH": "/bin", "SSL_CERT_FILE": "/etc/ssl/ours.pem"}
