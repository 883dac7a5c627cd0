"""The server of `mcpyard view`."""

import shutil
import socket
import stat
from pathlib import Path

import httpx
import pytest

from mcpyard.reports.viewer.server import serving_viewer

from support import PATIENCE, ROOT, cli, free_port


@pytest.fixture
async def url():
    shutil.copytree(ROOT / "tests/run_format_1", "out")
    async with serving_viewer([Path("out")]) as address:
        yield address


@pytest.fixture
async def client():
    async with httpx.AsyncClient(timeout=PATIENCE, trust_env=False, verify=False) as client:
        yield client


async def test_the_page_and_an_episode_come_with_their_types(url, client):
    page = await client.get(url)
    episode = await client.get(f"{url}runs/0/demo/1")

    assert "Content-Security-Policy" in page.text
    assert "vercel-review-complete" in episode.text
    assert page.headers["content-type"] == "text/html; charset=utf-8"
    assert episode.headers["content-type"] == "application/json; charset=utf-8"
    assert page.headers["x-content-type-options"] == episode.headers["x-content-type-options"] == "nosniff"


async def test_the_server_gives_nothing_without_its_token_or_outside_the_run(url, client):
    shutil.copytree("out/episodes/demo/1", "out/1")
    root = url.rsplit("/", 2)[0]
    for wrong in (
        f"{root}/",
        f"{root}/x/runs/0/demo/1",
        f"{url}runs/0/%2e%2e/1",
        f"{url}runs/0/..%2fepisodes%2fdemo/1",
        f"{url}runs/0/demo%00/1",
        f"{url}runs/1/demo/1",
    ):
        assert (await client.get(wrong)).status_code == 404, wrong
    assert (await client.get(f"{url}runs/0/demo/9")).status_code == 400


async def test_a_token_is_for_one_user_folder_and_port(monkeypatch):
    async def token(folder, port, home):
        monkeypatch.setenv("XDG_STATE_HOME", str(Path(home).absolute()))
        async with serving_viewer([Path(folder)], port) as address:
            return address.split("/")[3]

    for folder in ("a", "b"):
        Path(folder, "episodes").mkdir(parents=True)
    Path("file").touch()
    port = free_port()
    first = await token("a", port, "home")

    assert await token("a", port, "home") == first
    assert stat.S_IMODE(Path("home/mcpyard/viewer-secret").stat().st_mode) == 0o600
    assert await token("b", port, "home") != first
    assert await token("a", port, "other") != first
    assert await token("a", port, "file") != await token("a", port, "file")
    with socket.create_server(("127.0.0.1", port)):
        assert await token("a", 0, "home") != first


def test_a_damaged_result_is_an_error_in_the_viewer_alone():
    shutil.copytree(ROOT / "tests/run_format_1", "out")
    Path("out/episodes/demo/1/result.json").write_text("{")
    assert cli("view", "out", "--output", "page.html").returncode == 0
    refused = cli("report", "out")
    assert (refused.returncode, "is damaged" in refused.stderr) == (2, True)


@pytest.mark.parametrize(("headers", "status"), [({"host": "other.example"}, 421), ({"origin": "null"}, 403)])
async def test_a_foreign_host_or_origin_is_refused(url, client, headers, status):
    refusal = await client.get(url, headers=headers)
    assert (refusal.status_code, refusal.headers["x-content-type-options"]) == (status, "nosniff")


def test_a_wrong_folder_and_a_taken_port_are_refused():
    refused = cli("view", "out")
    assert (refused.returncode, "doesn't exist" in refused.stderr) == (2, True)

    shutil.copytree(ROOT / "tests/run_format_1", "out")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = cli("view", "out", "--port", taken.getsockname()[1])
    assert (refused.returncode, "Can't listen" in refused.stderr) == (2, True)
