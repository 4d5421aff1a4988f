import pytest

from loopeng.agents import backoff
from loopeng.cli.demo.scripted import scripted_model
from tests.support.models import as_anthropic
from tests.support.vendors import Vendor, serving


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(backoff, "_PAUSES", (0, 0))
    monkeypatch.setattr(backoff, "_PAUSES_IF_BUSY", (0, 0, 0))


@pytest.fixture
def run(loopeng, repo, model):
    """Runs a loop whose maker is the scripted model, with these answers."""

    def run(*answers, expect="proposed", **keys):
        model.answers = answers
        repo.add_loop(**{"maker": {"model": "scripted"}, **keys})
        return loopeng.run("fix", "--fleet", model.fleet, expect=expect)

    return run


@pytest.fixture
def claude(model, fleet):
    """Makes `scripted` a listed model, at $1 and $5, that speaks Anthropic's format."""
    with scripted_model(model, as_anthropic) as url:
        model.entry = {"model": "anthropic/claude-haiku-4-5", "api_base": url.removesuffix("/v1")}
        fleet(models={"scripted": model.entry})
        yield model


@pytest.fixture(params=["openai", "anthropic"])
def each_format(request):
    if request.param == "anthropic":
        request.getfixturevalue("claude")
    return request.param


@pytest.fixture
def vendor(monkeypatch):
    """A fake vendor, which LiteLLM's variables name for both Anthropic and OpenAI."""
    vendor = Vendor()
    vendor.key = "sk-the-real-key-0123456789"
    with serving(vendor) as vendor.url:
        monkeypatch.setenv("ANTHROPIC_API_BASE", vendor.url)
        monkeypatch.setenv("OPENAI_API_BASE", f"{vendor.url}/v1")
        monkeypatch.setenv("ANTHROPIC_API_KEY", vendor.key)
        monkeypatch.setenv("OPENAI_API_KEY", vendor.key)
        yield vendor
