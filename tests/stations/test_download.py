"""Downloads from a server on loopback that fails as real ones do."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import spatialgh as sg
from spatialgh.stations import download
from tests.stations.test_read import FIRST, LISTING, SECOND

FILES = {
    "/ghcnd-inventory.txt": "XX000000001  40.1000 -105.2000 TMAX 1990 2000\n"
    "XX000000002 -33.5000  151.0000 TAVG 2000 2000\n"
    "XX000000003  40.0000 -105.0000 PRCP 1990 2000\nXX000000004  10.0000   10.0000 TMIN 1900 1910\n",
    "/ghcnd-stations.txt": LISTING,
    "/all/XX000000001.dly": FIRST,
    "/all/XX000000002.dly": SECOND,
}


@pytest.fixture
def server(monkeypatch):
    """Its address, and the requests that it got. A record's first request is refused, and its second cut short."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["Range"]))
            attempt = sum(path == self.path for path, _ in requests) if "/all/" in self.path else 3
            if self.path not in FILES or attempt == 1:
                return self.send_error(503 if self.path in FILES else 404)
            start = int(self.headers["Range"][6:-1]) if self.headers["If-Range"] == '"1"' else 0
            body = FILES[self.path].encode()[start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", '"1"')
            self.end_headers()
            self.wfile.write(body[:100] if attempt == 2 else body)

        def log_message(self, *_):
            pass

    monkeypatch.setattr(download, "PAUSES", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", requests
        running.shutdown()


def test_a_box_is_retried_resumed_and_cached(server, tmp_path):
    address, requests = server
    paths = sg.download_ghcn(tmp_path, box=(150, -100, -40, 50), source=address)
    assert [path.read_text() for path in paths] == [FIRST, SECOND]
    assert ("/all/XX000000001.dly", "bytes=100-") in requests
    assert sg.read_stations(tmp_path)["lon"].to_numpy().tolist() == [-105.2, 151]
    count = len(requests)
    assert sg.download_ghcn(tmp_path, stations=["xx000000001"], source=address) == paths[:1]
    assert len(requests) == count
    assert not list(tmp_path.glob(".*"))


def test_failures_are_named_and_leave_no_partial_record(server, tmp_path, monkeypatch):
    with pytest.raises(sg.InputError, match="no temperatures for"):
        sg.download_ghcn(tmp_path, stations=["XX000000003"], source=server[0])
    with pytest.raises(sg.InputError, match="0 stations"):
        sg.download_ghcn(tmp_path, box=(0, 20, 0, 20), years="1981-2010", source=server[0])
    with pytest.raises(ConnectionError, match="404"):
        sg.download_ghcn(tmp_path, stations=["XX000000004"], source=server[0])
    monkeypatch.setattr(download, "PAUSES", (0,))
    with pytest.raises(ConnectionError, match="again to go on"):
        sg.download_ghcn(tmp_path, stations=["XX000000001"], source=server[0])
    assert not list(tmp_path.glob("*.dly"))
