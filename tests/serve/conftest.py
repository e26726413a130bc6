import json
import shutil

import pytest
from servers import KEY, Server


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    """serve(*flags) starts a real server on a free loopback port. It is stopped when the session ends."""
    servers = []

    def start(*flags, **variables):
        servers.append(server := Server(tmp_path_factory.mktemp("server"), flags, variables))
        return server.ready()

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="session")
def server(serve):
    """With no flags: t5-small, which translates English to German, French and Romanian."""
    return serve()


@pytest.fixture(scope="session")
def folders(tiny, tmp_path_factory):
    """Small random models, by the names that a server gives them. `endless` never ends a text."""
    root = tmp_path_factory.mktemp("private")
    families = {
        "translator": "marian",
        "summarizer": "bart",
        "writer": "llama",
        "endless": "llama",
        "embedder": "bert",
    }
    found = {name: shutil.copytree(tiny(family)[0], root / name) for name, family in families.items()}
    for file, name in (("config", "max_position_embeddings"), ("generation_config", "min_new_tokens")):
        path = found["endless"] / f"{file}.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {name: 2**17}))
    return found


@pytest.fixture(scope="session")
def guarded(serve, folders):
    """With all the small models, a key and low limits. Its `http` sends the key."""
    started = serve(
        *(flag for folder in folders.values() for flag in ("-m", folder)),
        *("--allow-origin", "https://friend.example/", "--allow-host", "models.example"),
        *("--max-body", 200_000, "--max-batch", 8, "--max-tokens", 100_000, "--max-queue", 2),
        REGARD_API_KEY=KEY,
    )
    started.http.headers["Authorization"] = f"Bearer {KEY}"
    return started
