"""prefixd's real application, made cheaply.

FastAPI takes longer to analyse the admin API than most tests take to run, and few tests call more than
one of its routes. So a route is added only when a request could match it.
"""

import re
import time
from dataclasses import dataclass
from unittest.mock import patch

from fastapi import APIRouter

from proxy.app import create_app
from proxy.settings import Settings

_add_route = APIRouter.add_api_route


@dataclass
class _Route:
    router: APIRouter
    path: str
    endpoint: object
    options: dict
    added: bool = False

    def could_match(self, path):
        """The router's prefix is not known here, and a closing slash may be redirected."""
        pattern = re.sub(r"\{\w+(:path)?\}", lambda found: ".*" if found[1] else "[^/]+", self.path)
        return re.search(f"{pattern.rstrip('/')}/*$", path) if self.path.strip("/") else path.endswith("/")


class _PostponedRoutes:
    def __init__(self):
        self._routes = []

    def declare(self, router, path, endpoint, **options):
        self._routes.append(_Route(router, path, endpoint, options))

    def add(self, wanted):
        for index, route in enumerate(self._routes):
            if not route.added and wanted(route):
                route.added, router = True, route.router
                _add_route(router, route.path, route.endpoint, **route.options)
                # The first match wins, so the order must be that of their declaration.
                place = sum(earlier.added for earlier in self._routes[:index] if earlier.router is router)
                router.routes.insert(place, router.routes.pop())

    def middleware(self, inner):
        async def serve(scope, receive, send):
            if scope["type"] == "http":
                self.add(lambda route: route.could_match(scope["path"]))
            await inner(scope, receive, send)

        return serve


def make_app(settings, clock=time.time, **parts):
    routes = _PostponedRoutes()
    with patch.object(
        APIRouter, "add_api_route", lambda *given, **options: routes.declare(*given, **options)
    ):
        app = create_app(Settings(**settings), clock=clock, **parts)

    def openapi():
        routes.add(lambda route: True)
        return type(app).openapi(app)

    app.add_middleware(routes.middleware)
    app.openapi = openapi
    return app
