"""The data plane of an environment that speaks AgentEnv's protocol. The agent has no way to it."""

import base64
import mimetypes
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urljoin

import httpx2

from mcpyard.bridges.launch import Launch
from mcpyard.bridges.tables import ServerFault, Tables, as_table, decode
from mcpyard.errors import Mistake, Mistakes


class DataPlane:
    def __init__(self, launch: Launch, http: httpx2.AsyncClient) -> None:
        self._launch, self._http, self._url = launch, http, ""

    async def read_card(self, base_url: str) -> str:
        """Return the URL of its MCP endpoint."""
        card = await self._fetch("GET", urljoin(base_url, "/.well-known/agent-env.json"))
        self._url = urljoin(base_url, "/agentenv")
        for interface in card.get("additionalInterfaces") or ():
            match interface:
                case {"transport": "mcp", "url": str(path)}:
                    return urljoin(base_url, path)
        return urljoin(base_url, "/mcp")

    @staticmethod
    def hides(tool: dict[str, Any]) -> bool:
        return bool(tool.get("_meta", {}).get("agentenv.io/hiddenByDefault"))

    async def seed(self) -> None:
        parts: list[dict[str, Any]] = []
        for name in self._launch.seed_files:
            file = {"uri": PurePosixPath(self._launch.state, name).as_uri(), "name": name}
            parts.append({"kind": "file", "file": file | {"mimeType": mimetypes.guess_type(name)[0]}})
        if (data := self._launch.server.seed.data) is not None:
            parts.append({"kind": "data", "data": data})
        await self._rpc("data/reset")
        try:
            if parts:
                await self._rpc("data/add", parts=parts)
        except ServerFault as fault:
            raise Mistakes([Mistake(("seed",), f"{fault}.", "Correct it.")]) from None

    async def read(self) -> list[Tables]:
        match await self._rpc("data/get"):
            case {"parts": list(parts)}:
                return [{name: as_table(rows) for name, rows in _fields(part).items()} for part in parts]
        raise ServerFault("data/get returned no parts")

    async def _rpc(self, method: str, **params: Any) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        match await self._fetch("POST", self._url, request):
            case {"result": result}:
                return result
            case {"error": {"message": message}}:
                raise ServerFault(f"{method} failed: {message}")
        raise ServerFault(f"the answer to {method} was not JSON-RPC")

    async def _fetch(self, method: str, url: str, body: Any = None) -> dict[str, Any]:
        try:
            response = await self._http.request(method, url, json=body)
            if not response.is_success:
                raise ValueError(f"HTTP {response.status_code}")
            return dict(decode(response.content))
        except (httpx2.HTTPError, ValueError, TypeError) as error:
            raise ServerFault(f"{httpx2.URL(url).path} failed: {error}") from error


def _fields(part: Any) -> dict[str, Any]:
    try:
        match part:
            case {"data": dict(data)}:
                return data
            case {"text": str(text)}:
                return dict(decode(text))
            case {"file": {"bytes": str(encoded)}}:
                return dict(decode(base64.b64decode(encoded)))
    except (ValueError, TypeError):
        pass
    raise ServerFault("data/get returned a part that is not a JSON object, inline")
