"""A real model, small enough for one core, through llama.cpp. `make test-model` runs this."""

import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support import cases, programs
from tests.support.repos import loop_text
from tests.support.servers import free_port
from tests.support.waiting import eventually

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
WEIGHTS = programs.TOOLS / "models" / "smollm2-360m-instruct-q8_0.gguf"
LLAMA = programs.TOOLS / "llama.cpp"

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module")
def llama_server():
    if not programs.find("llama-server"):
        install = "create", "-y", "-p", LLAMA, "-cconda-forge", "llama.cpp=*=cpu*"
        subprocess.run([programs.need("micromamba"), *install], check=True)
    return programs.need("llama-server")


@pytest.fixture(scope="module")
def weights():
    if not WEIGHTS.exists():
        WEIGHTS.parent.mkdir(parents=True, exist_ok=True)
        script = Path(__file__).with_name("weights.py")
        subprocess.run([sys.executable, "-m", "uv", "run", script, MODEL, WEIGHTS], check=True)
    return WEIGHTS


@pytest.fixture
def small(llama_server, weights, fleet, tmp_path):
    """A fleet file that names the model `small`, at a price, so that its bill can be seen."""
    port, log = free_port(), tmp_path / "llama.log"
    url = f"http://127.0.0.1:{port}"
    argv = [
        llama_server,
        "-m",
        weights,
        "--port",
        str(port),
        "-c",
        "4096",
        "-t",
        "1",
        "--temp",
        "0",
    ]
    with log.open("w") as output, subprocess.Popen(argv, stdout=output, stderr=output) as server:
        try:
            eventually(lambda: is_up(url), seconds=300, about=log.read_text, every=0.5)
            entry = {"model": "openai/smollm2", "api_base": f"{url}/v1", "max_tokens": 320}
            yield fleet(models={"small": entry | {"price": {"input": 1, "output": 1}}})
        finally:
            server.kill()


def is_up(url):
    try:
        return httpx.get(f"{url}/health").is_success
    except httpx.TransportError:
        return False


def test_a_real_model_solves_easy_problems_and_is_billed_for_them(small, loopeng, tmp_path):
    maker = {"model": "small", "style": "direct"}
    loop = tmp_path / "solve.md"
    loop.write_text(loop_text("Write correct Python.", maker=maker, level=None, gate=None))
    problems = cases.write(tmp_path / "problems.jsonl", cases.PROBLEMS)
    [found] = cases.evaluate(loopeng, loop, "--humaneval", problems, "--fleet", small)["loops"]
    assert found["solved"]["of"] == 3
    assert found["solved"]["count"] >= 2, found["cases"]
    assert found["cost_usd"] == pytest.approx(sum(run["cost_usd"] for run in loopeng.json("runs")))
    assert found["cost_per_solved_usd"] > 0
