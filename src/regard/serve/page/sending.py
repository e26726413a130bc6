"""The page's files, under a policy that lets them reach this server and nothing else."""

from importlib.resources import files
from pathlib import PurePosixPath

from fastapi import APIRouter, HTTPException, Response

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"  # The browser then refuses to read any string as markup.
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # or an upgrade could mix old scripts with new ones
}
# Not from `mimetypes`, whose answers depend on the machine: a browser refuses a module of the wrong type.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

FOLDER = files("regard.serve.page")
_ASSETS = {file.name: file for file in (FOLDER / "assets").iterdir()}

router = APIRouter(include_in_schema=False)


def send(name: str, content: bytes | str) -> Response:
    return Response(content, headers=_HEADERS, media_type=_TYPES[PurePosixPath(name).suffix])


@router.api_route("/", methods=["GET", "HEAD"])
def page() -> Response:
    return send("index.html", (FOLDER / "index.html").read_bytes())


@router.get("/assets/{name}")
def asset(name: str) -> Response:
    if name not in _ASSETS:
        raise HTTPException(404, "The page has no such file.")
    return send(name, _ASSETS[name].read_bytes())
