"""Which connections pass from one episode's pool to the next."""

import asyncio
from types import SimpleNamespace

import pytest

from mcpyard.gateway.pool import MAX_SPARES, pool_for
from mcpyard.streams import Endpoint


class FakeConnection:
    """Answers each request with the status that its path names."""

    def __init__(self):
        self.reader = asyncio.StreamReader()
        self.is_closed = False

    def write(self, request):
        status = request.split()[1].removeprefix(b"/")
        self.reader.feed_data(b"HTTP/1.1 %b x\r\ncontent-length: 2\r\n\r\n{}" % status)

    def close(self):
        self.is_closed = True

    def is_closing(self):
        return self.is_closed


@pytest.fixture
def server():
    connections = []

    async def dial():
        connections.append(FakeConnection())
        return connections[-1].reader, connections[-1]

    return SimpleNamespace(connections=connections, endpoint=Endpoint(dial, "/", spare_connections=[]))


async def episode(server, *statuses):
    pool = pool_for(server.endpoint)
    for status in statuses:
        await pool.post_json(f"/{status}", {})
    pool.close()


async def test_episodes_in_turn_use_one_connection(server):
    for _ in range(3):
        await episode(server, 200, 200)
    assert [each.is_closed for each in server.connections] == [False]


@pytest.mark.parametrize("status", [202, 400, 500])
async def test_a_connection_is_not_used_again_after_any_other_answer(server, status):
    await episode(server, status, 200)
    assert [each.is_closed for each in server.connections] == [True, False]


async def test_a_spare_connection_that_the_server_has_closed_is_not_used(server):
    await episode(server, 200)
    server.connections[0].reader.feed_eof()
    await episode(server, 200)
    assert [each.is_closed for each in server.connections] == [True, False]


async def test_a_crowd_of_episodes_leaves_only_a_few_connections_open(server):
    pools = [pool_for(server.endpoint) for _ in range(100)]
    for pool in pools:
        await pool.post_json("/200", {})
    for pool in pools:
        pool.close()
    assert sum(not each.is_closed for each in server.connections) == MAX_SPARES
