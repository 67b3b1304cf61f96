"""Downloads from a server on loopback that fails as real ones do."""

import errno
import threading
import time
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import spatialgh as sg
from spatialgh.stations import download, transfer

ONE, TWO = "XX000000001", "XX000000002"
PAGE = b"<!DOCTYPE html>\n<html><body>Sign in to use this network.</body></html>\n"


def record(station, years):
    days = "".join(f"{100 + day:5d}  0" for day in range(31))
    return "".join(f"{station}{year}01TMAX{days}\n" for year in years).encode()


RECORD = record(ONE, [1998, 1999, 2000])
PATH = f"/all/{ONE}.dly"
FILES = {
    "/ghcnd-inventory.txt": b"XX000000001  40.1000 -105.2000 TMAX 1998 2000\n"
    b"XX000000002 -33.5000  151.0000 TMAX 2000 2000\n"
    b"XX000000003  40.0000 -105.0000 PRCP 1990 2000\n"
    b"XX000000004  10.0000   10.0000 TMIN 1900 1910\n",
    "/ghcnd-stations.txt": b"XX000000001  40.1000 -105.2000 1600.5 CO FIRST\n"
    b"XX000000002 -33.5000  151.0000 -999.9    SECOND PLACE\n",
    PATH: RECORD,
    f"/all/{TWO}.dly": record(TWO, [2000]),
}


def reply(body=b"", status=200, **headers):
    """A header that is None is left out."""
    headers = {"Content_Length": len(body), "ETag": '"1"', **headers}
    return status, {name.replace("_", "-"): str(value) for name, value in headers.items() if value is not None}, body


CUT = reply(RECORD[:300], Content_Length=len(RECORD))


@pytest.fixture
def server(monkeypatch, tmp_path):
    """It gives the replies that `script` lists for a path, and after them the right ones."""
    requests, script = [], {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(SimpleNamespace(path=self.path, range=self.headers["Range"], time=time.monotonic()))
            status, headers, body = script[self.path].pop(0) if script.get(self.path) else self.right_reply()
            self.send_response_only(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def right_reply(self):
            if (whole := FILES.get(self.path)) is None:
                return reply(status=404)
            if self.headers["If-Range"] != '"1"':
                return reply(whole)
            start = int(self.headers["Range"][6:-1])
            return reply(whole[start:], 206, Content_Range=f"bytes {start}-{len(whole) - 1}/{len(whole)}")

    monkeypatch.setattr(download, "PAUSES", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()

        def fetch(**options):
            options = options if {"box", "stations"} & set(options) else {"stations": [ONE], **options}
            return sg.download_ghcn(tmp_path, source=f"http://127.0.0.1:{running.server_port}", **options)

        yield SimpleNamespace(fetch=fetch, requests=requests, script=script)
        running.shutdown()


def test_a_box_is_retried_resumed_and_cached(server, tmp_path):
    server.script[PATH] = [reply(status=503), CUT]
    paths = server.fetch(box=(150, -100, -40, 50))
    assert [path.read_bytes() for path in paths] == [RECORD, record(TWO, [2000])]
    assert [request.range for request in server.requests if request.path == PATH] == [None, None, "bytes=300-"]
    assert sg.read_stations(tmp_path)["lon"].to_numpy().tolist() == [-105.2, 151]
    count = len(server.requests)
    assert server.fetch(stations=[ONE.lower()]) == paths[:1]
    assert len(server.requests) == count
    assert not list(tmp_path.glob(".*"))


def test_failures_are_named_and_leave_no_partial_record(server, tmp_path):
    with pytest.raises(sg.InputError, match="no temperatures for"):
        server.fetch(stations=["XX000000003"])
    with pytest.raises(sg.InputError, match="0 stations"):
        server.fetch(box=(0, 20, 0, 20), years="1981-2010")
    with pytest.raises(ConnectionError, match="404"):
        server.fetch(stations=["XX000000004"])
    server.script[PATH] = [CUT] * 3
    with pytest.raises(ConnectionError, match="again to go on"):
        server.fetch()
    assert not list(tmp_path.glob("*.dly"))
    assert server.fetch()[0].read_bytes() == RECORD
    assert server.requests[-1].range == "bytes=300-"


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        *((path, PAGE, "web page") for path in list(FILES)[:3]),
        *((path, b"", "empty") for path in list(FILES)[:3]),
        ("/ghcnd-inventory.txt", FILES["/ghcnd-inventory.txt"][:-4], "cut short"),
        ("/ghcnd-stations.txt", FILES["/ghcnd-inventory.txt"], "is the inventory"),
        (PATH, b'{"error": "quota"}', "not a GHCN-Daily record"),
        (PATH, RECORD[:-20], "cut short"),
        (PATH, RECORD + PAGE, "damaged"),
        (PATH, record(TWO, [2000]), f"record of {TWO}"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_body_is_never_cached_and_one_in_the_cache_is_replaced(server, tmp_path, path, body, message):
    cached = tmp_path / path.rpartition("/")[2]
    server.script[path] = [reply(body)] * 3
    with pytest.raises(ConnectionError, match=message):
        server.fetch()
    assert not cached.exists()
    assert not list(tmp_path.glob(".*"))
    cached.write_bytes(body)
    with pytest.warns(sg.DataWarning, match=cached.name):
        server.fetch()
    assert cached.read_bytes() == FILES[path]


def test_a_refresh_that_fails_keeps_the_old_record_and_one_that_works_its_mode(server):
    (path,) = server.fetch()
    path.chmod(0o600)
    server.script[PATH] = [reply(PAGE)] * 3
    with pytest.raises(ConnectionError):
        server.fetch(refresh=True)
    assert path.read_bytes() == RECORD
    server.fetch(refresh=True)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "replies",
    [
        [reply(RECORD[:270], Content_Length=None)],  # cut between two lines, with no length to show it
        [reply(RECORD, Content_Length=None)] * 3,
        [CUT, reply(RECORD[30:], 206, Content_Range="bytes 30-809/810")],  # off by one whole line
        [CUT, reply(RECORD[30:], 206)],
        [CUT, reply(RECORD[300:], 206), reply(PAGE)],
        [CUT, reply(RECORD[300:540], 206, Content_Range="bytes 300-539/810")],
        [CUT, reply(RECORD[300:].replace(b"110", b"999"), 206, Content_Range="bytes 300-809/810", ETag='"2"')],
        [CUT, reply(status=416)],
        [CUT, reply(RECORD)],
    ],
)
def test_no_reply_splices_or_shortens_a_record(server, replies):
    server.script[PATH] = list(replies)
    assert server.fetch()[0].read_bytes() == RECORD


@given(st.integers(0, len(RECORD) - 5))
def test_a_cut_anywhere_is_seen(length):
    assert download._record_fault(ONE, 2000, RECORD[:length], True)


def test_a_full_disk_is_not_taken_for_the_network(server, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(transfer.PartialFile, "begin", full)
    with pytest.raises(sg.InputError, match="disk may be full"):
        server.fetch()
    assert len(server.requests) == 1


def test_retry_after_is_obeyed(server):
    server.script[PATH] = [reply(status=429, Retry_After=1)]
    server.fetch()
    refused, repeated = server.requests[-2:]
    assert repeated.time - refused.time >= 1


def test_a_very_long_pause_ends_the_download(server):
    server.script[PATH] = [reply(status=503, Retry_After=7200)]
    with pytest.raises(ConnectionError, match="pause of 120 minutes"):
        server.fetch()
    assert sum(request.path == PATH for request in server.requests) == 1


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("90", 90),
        ("Mon, 01 Jan 2001 12:02:00 GMT", 120),
        ("Mon Jan  1 12:00:30 2001", 30),
        ("Mon, 01 Jan 2001 11:00:00 GMT", 0),
        ("soon", None),
        ("-5", None),
    ],
)
def test_retry_after_in_each_form(value, seconds):
    headers = Message()
    headers["Retry-After"], headers["Date"] = value, "Mon, 01 Jan 2001 12:00:00 GMT"
    assert transfer.retry_after(headers) == seconds
