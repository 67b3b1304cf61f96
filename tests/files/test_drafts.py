"""Writes that a signal or a full disk cuts short."""

import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import spatialgh
from spatialgh import files

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs signals and limits")
SIGNALLED = """
import signal, sys
from spatialgh import files
with files.replacing("o.txt") as draft, files.replacing("o.zarr") as store:
    draft.write_text("new")
    (store / "zarr.json").write_text("{}")
    signal.raise_signal(int(sys.argv[1]))
"""
WITHOUT_ROOM = """
import resource, numpy as np, pandas as pd, xarray as xr, spatialgh as sg
from matplotlib.figure import Figure
from spatialgh import files

values = np.random.default_rng(0).random((200, 200))
data, figure = xr.Dataset({"a": (("x", "y"), values)}), Figure()
figure.subplots().imshow(values)

def write(name):
    if name.endswith(".zarr"):
        with files.replacing(name) as draft:
            data.to_zarr(draft, consolidated=False)
    elif name.endswith(".nc"):
        files.write_netcdf(data, name)
    elif name.endswith(".csv"):
        files.write_csv(pd.DataFrame(values), name)
    else:
        sg.plot.save(figure, name)

resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
for name in NAMES:
    try:
        write(name)
    except sg.InputError as error:
        print(error)
"""


def python(code, *arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(Path(spatialgh.__file__).parents[1])}
    return subprocess.run([sys.executable, "-c", code, *arguments], env=environment, text=True, timeout=120, **options)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_ends_the_process_and_leaves_no_draft(name):
    Path("o.txt").write_text("old")
    number = signal.Signals[name]
    default = "signal.default_int_handler" if name == "SIGINT" else "signal.SIG_DFL"  # the tests may run under nohup
    done = python(f"import signal; signal.signal({number}, {default}){SIGNALLED}", str(number), capture_output=True)
    assert done.returncode == -number
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("o.txt", "old")]


def test_a_programs_own_handler_is_called_and_all_are_put_back():
    heard = []
    earlier = signal.signal(signal.SIGTERM, lambda number, _: heard.append(number))
    handlers = {number: signal.getsignal(number) for number in signal.Signals}
    try:
        with files.replacing("o.txt") as draft:
            signal.raise_signal(signal.SIGTERM)
            draft.write_text("new")
        assert {number: signal.getsignal(number) for number in signal.Signals} == handlers
    finally:
        signal.signal(signal.SIGTERM, earlier)
    assert (heard, Path("o.txt").read_text()) == ([signal.SIGTERM], "new")


def test_another_thread_can_write():
    def write():
        with files.replacing("o.txt") as draft:
            draft.write_text("new")

    with ThreadPoolExecutor() as pool:
        pool.submit(write).result()
    assert Path("o.txt").read_text() == "new"


def test_no_room_is_a_message_in_every_format(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    names = [f"o.{ending}" for ending in ("nc", "zarr", "csv", "png", "pdf", "svg", "jpg")]
    for name in names:
        Path(name).write_text("old")
    done = python(f"NAMES = {names}{WITHOUT_ROOM}", capture_output=True)
    assert (done.returncode, done.stdout.count("The disk may be full")) == (0, len(names))
    assert "Traceback" not in done.stderr
    assert {path.name: path.read_text() for path in Path().iterdir()} == dict.fromkeys(names, "old")


@pytest.mark.parametrize(
    "error",
    [
        spatialgh.ConvergenceError(),
        FileNotFoundError(errno.ENOENT, "No such file", "font.ttf"),
        PermissionError(errno.EACCES, "Permission denied", "elevation.nc"),
        OSError(errno.EMFILE, "Too many open files"),
    ],
)
def test_an_error_of_the_work_is_not_blamed_on_the_disk(error):
    with pytest.raises(type(error)) as raised, files.replacing("o.nc"):
        raise error
    assert raised.value is error
    assert not list(Path().iterdir())


def test_another_failed_write_gives_its_own_cause():
    message = r"o\.txt \(No such file or directory\)\. Any earlier"
    with pytest.raises(files.WriteError, match=message), files.replacing("o.txt") as draft:
        draft.unlink()


def test_redirected_output_is_no_file_to_replace():
    with Path("log.nc").open("w") as log:
        done = python("from spatialgh import files; files.check_writable('log.nc')", stdout=log, stderr=subprocess.PIPE)
    assert "special file" in done.stderr
