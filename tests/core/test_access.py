"""The middleware that checks Host, Origin and the secret."""

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient, WebSocketDenialResponse

from mcpyard.access import Access

SECRET = "0123456789abcdef"
GOOD = {"host": "localhost:8000", "authorization": f"Bearer {SECRET}"}
WRONG = [
    ({"host": "other.example"}, 421),
    ({"origin": "http://other.example"}, 403),
    ({"origin": "null"}, 403),
    ({"authorization": ""}, 401),
    ({"authorization": f"Bearer {SECRET}0"}, 401),
]


async def page(request):
    return PlainTextResponse("hello")


async def greet(websocket):
    await websocket.accept()
    await websocket.send_text("hello")
    await websocket.close()


@pytest.fixture
def client():
    app = Starlette(routes=[Route("/{path:path}", page), WebSocketRoute("/ws", greet)])
    with TestClient(Access(secret=SECRET).guarding(app)) as client:
        yield client


def test_the_holder_of_the_secret_gets_a_page_and_a_websocket(client):
    assert client.get("/", headers=GOOD).text == "hello"
    with client.websocket_connect("/ws", headers=GOOD | {"origin": "http://localhost:3000"}) as websocket:
        assert websocket.receive_text() == "hello"


@pytest.mark.parametrize(("headers", "status"), WRONG)
def test_a_websocket_is_refused_as_a_request_is(client, headers, status):
    assert client.get("/", headers=GOOD | headers).status_code == status
    with (
        pytest.raises(WebSocketDenialResponse) as denial,
        client.websocket_connect("/ws", headers=GOOD | headers),
    ):
        pass
    assert denial.value.status_code == status


def test_a_well_known_path_needs_the_right_host_but_no_secret(client):
    assert client.get("/.well-known/card", headers={"host": "localhost"}).status_code == 200
    assert client.get("/.well-known/card", headers={"host": "other.example"}).status_code == 421
