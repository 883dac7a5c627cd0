"""The middleware that checks Host, Origin and the secret."""

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient, WebSocketDenialResponse

from mcpyard.access import Access
from mcpyard.errors import InputError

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


@pytest.mark.parametrize("env", [{}, {"MCPYARD_PRIVATE_NETWORK": "0"}, {"MCPYARD_SECRET": ""}])
def test_a_standalone_server_is_not_open_to_other_machines_by_default(env):
    assert Access.for_standalone("127.0.0.1", env).secret == ""
    with pytest.raises(InputError, match="would let other machines in"):
        Access.for_standalone("0.0.0.0", env)


def test_a_secret_or_a_private_network_lets_a_standalone_server_listen():
    assert Access.for_standalone("0.0.0.0", {"MCPYARD_SECRET": "s" * 16}).secret == "s" * 16
    assert Access.for_standalone("0.0.0.0", {"MCPYARD_PRIVATE_NETWORK": "1"}) == Access(hosts=None)
