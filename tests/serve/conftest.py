import pytest
from servers import Server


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
