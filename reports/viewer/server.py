"""Serve the page of one folder or two, and what it asks for as the folders are at that moment."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from mcpyard.reports.cost import Prices
from mcpyard.reports.viewer.episode_data import detail
from mcpyard.reports.viewer.loopback import json_response, serving_privately
from mcpyard.reports.viewer.page import open_folder, page_for, read_runs
from mcpyard.reports.viewer.run_data import runs_data


def serving_viewer(
    paths: Sequence[Path], port: int = 0, prices: Prices | None = None
) -> AbstractAsyncContextManager[str]:
    """Return a context that serves the page for as long as it lasts, and gives its URL."""
    page_for(paths, whole=False, prices=prices)  # Refuses a wrong folder before anything listens.
    subject = "\0".join(str(path.resolve()) for path in paths)
    return serving_privately(_routes(paths, prices), port, subject=subject)


def _routes(paths: Sequence[Path], prices: Prices | None) -> list[Route]:
    # These read files. They are not async, so Starlette runs them in threads.
    def page(request: Request) -> Response:
        return Response(page_for(paths, whole=False, prices=prices), media_type="text/html")

    def runs(request: Request) -> Response:
        return json_response(runs_data(read_runs(paths, prices)))

    def episode(request: Request) -> Response:
        side = request.path_params["side"]
        task = request.path_params["task"]  # The route lets no slash through.
        if side >= len(paths) or task == ".." or "\0" in task:
            raise HTTPException(404)
        result = open_folder(paths[side]).load(task, request.path_params["attempt"])
        return json_response(detail(result, prices))

    return [
        Route("/", page),
        Route("/runs", runs),
        Route("/runs/{side:int}/{task}/{attempt:int}", episode),
    ]
