"""The dashboard: static files that call the admin API. They hold no data, so they need no token."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse, RedirectResponse

STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def router() -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    files = {path.relative_to(STATIC).as_posix(): path for path in STATIC.rglob("*") if path.suffix in _TYPES}

    @routes.get("/prefixd")
    async def without_slash() -> RedirectResponse:
        return RedirectResponse("prefixd/")  # relative, like every link: a gateway may add a path before it

    @routes.get("/prefixd/")
    async def page() -> FileResponse:
        return await asset("index.html")

    @routes.get("/prefixd/static/{name:path}")
    async def asset(name: str) -> FileResponse:
        if name not in files:
            raise HTTPException(404, "No such file.")
        return FileResponse(files[name], media_type=_TYPES[files[name].suffix], headers=_HEADERS)

    return routes
