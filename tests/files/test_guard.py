"""What the guard refuses, and what a replaced file keeps."""

import os
import shutil
import stat
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import spatialgh as sg
from spatialgh import files
from spatialgh.cli import outputs
from spatialgh.cli import stations as commands
from spatialgh.climate.local.groups import remove_checkpoint
from spatialgh.climate.synthetic import World
from spatialgh.demo import check_free, run_demo
from spatialgh.files import guard
from spatialgh.files.paths import members

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs links, pipes and modes")
STORED = Path(__file__).parents[1] / "stored"
DATA = xr.Dataset({"a": ("x", [1.0, 2.0])})


def write_store(path):
    with files.replacing(path) as draft:
        DATA.to_zarr(draft, consolidated=False)


WRITERS = {
    "o.nc": lambda path: files.write_netcdf(DATA, path),
    "o.csv": lambda path: files.write_csv(pd.DataFrame({"a": [1]}), path),
    "o.png": lambda path: sg.plot.save(Figure((1, 1)), path),
    "o.zarr": write_store,
}


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("source", ["in/a.nc", "~/in/a.nc", "in", "~/in", "link.nc", "linked", "via"])
def test_an_input_is_known_under_every_name(source):
    for folder in ("in", "via"):
        Path(folder).mkdir()
    DATA.to_netcdf("in/a.nc")
    Path("link.nc").symlink_to("in/a.nc")
    Path("linked").symlink_to("in")
    Path("via/down").symlink_to("../in")
    Path("via/loop").symlink_to(".")
    Path("hard.nc").hardlink_to("in/a.nc")
    for out in ("in/a.nc", "~/in/a.nc", "via/../in/a.nc", "absent/../in/a.nc", "link.nc", "linked/a.nc", "hard.nc"):
        with pytest.raises(sg.InputError, match="overwrite an input"):
            files.check_writable(out, source)
    assert files.check_writable("~/in/new.nc", source) == Path("in/new.nc").resolve()


def test_a_fit_a_result_or_a_picture_in_an_input_folder_is_no_input():
    shutil.copyfile(STORED / "stations_2.nc", "fit.nc")
    WRITERS["o.png"]("o.png")
    for out in ("c.nc", "c.zarr"):
        sg.load(STORED / "stations_3.nc").climatology(out=out).close()
    files.check_outputs(["fit.nc", "o.png", "c.nc", "c.zarr"], ".")
    Path("table.png").write_text("date,tmax")
    with pytest.raises(sg.InputError, match="overwrite an input"):
        files.check_writable("table.png", ".")


def test_a_dataset_stands_for_its_file():
    DATA.to_netcdf("a.nc")
    for source in (xr.load_dataset("a.nc"), xr.load_dataset("a.nc")["a"], [None, xr.load_dataset("a.nc").isel(x=[0])]):
        with pytest.raises(sg.InputError, match="overwrite an input"):
            files.check_writable("a.nc", source)


@pytest.mark.parametrize("name", WRITERS)
def test_every_writer_refuses_what_is_no_plain_writable_file(name):
    os.mkfifo("pipe")
    makers = {
        "special file": os.mkfifo,
        "special file, such": lambda path: path.symlink_to("pipe"),
        "is a folder": Path.mkdir,
        "read-only": lambda path: path.touch(0o444),
        "symbolic links": lambda path: path.symlink_to(path),
    }
    for message, make in makers.items():
        make(path := Path(name))
        before = path.lstat()
        with pytest.raises(sg.InputError, match=message):
            WRITERS[name](name)
        assert path.lstat().st_ino == before.st_ino
        path.rmdir() if path.is_dir() else path.unlink()
    with pytest.raises(sg.InputError, match="too long"):
        WRITERS[name]("n" * 300 + name)
    WRITERS[name]("n" * 245 + name)


@pytest.mark.parametrize("name", WRITERS)
def test_permissions_and_links_are_kept(name):
    WRITERS[name](name)
    is_store = Path(name).is_dir()
    assert mode(name) == (0o755 if is_store else 0o644)
    Path(f"link-{name}").symlink_to(name)
    for wanted in (0o700, 0o750, 0o775) if is_store else (0o600, 0o640, 0o664):
        Path(name).chmod(wanted)
        WRITERS[name](f"link-{name}")
        assert mode(name) == wanted
    assert Path(f"link-{name}").is_symlink()
    assert len(list(Path().iterdir())) == 2


def test_the_draft_of_a_private_file_is_private():
    Path("o.nc").touch(0o600)
    with files.replacing("o.nc") as draft:
        DATA.to_netcdf(draft)
        assert mode(draft) == 0o600


@pytest.fixture(params=["sealed", "release 0.4.0"])
def store(request):
    if request.param == "sealed":
        write_store("c.zarr")
    else:
        with tarfile.open(STORED / "climatology_0.4.0.tar.gz") as archive:
            archive.extractall()
    return Path("c.zarr")


def test_our_store_is_replaced_even_as_a_copy(store):
    shutil.copytree(store, "copy.zarr")
    for path in (store, "copy.zarr"):
        write_store(path)
        xr.testing.assert_identical(files.open_result(path).load(), DATA)


@pytest.mark.parametrize(
    "change",
    [
        lambda store: (store / "notes.txt").write_text("mine"),
        lambda store: (next(store.glob("*/")) / "notes.txt").write_text("mine"),
        lambda store: DATA.to_zarr(store, group="observations", mode="a", consolidated=False),
        lambda store: zarr.open_group(store).create_array("mine", shape=(2,), dtype="f4"),
        lambda store: zarr.open_group(store).attrs.update(history="checked"),
    ],
)
def test_a_store_with_additions_is_left_alone(store, change):
    change(store)
    before = sorted(store.rglob("*"))
    with pytest.raises(sg.InputError, match="did not write, or that was changed"):
        write_store(store)
    assert sorted(store.rglob("*")) == before


@pytest.mark.parametrize("version", [2, 3])
def test_a_foreign_store_and_its_inside_are_left_alone(version):
    DATA.to_zarr("theirs.zarr", zarr_format=version, consolidated=False)
    for out in ("theirs.zarr", "theirs.zarr/new.zarr", "theirs.zarr/a/new.nc"):
        with pytest.raises(sg.InputError, match="Zarr store"):
            files.check_writable(out)


def test_two_outputs_need_two_names():
    Path("link.csv").symlink_to("a.nc")
    for other in ("./a.nc", "~/a.nc", "A.NC", "link.csv"):
        with pytest.raises(sg.InputError, match="Two outputs"):
            commands.homogenise([Path("absent")], Path("a.nc"), table=Path(other))
    with pytest.raises(sg.InputError, match="Two outputs"):
        commands.homogenise([Path("absent")], Path("a.nc"), plots=Path("a.nc"))


@given(st.sets(st.text("aA/.é (2)", min_size=1, max_size=5)))
def test_each_station_has_a_picture_of_its_own(ids):
    paths = outputs.plot_paths(Path("plots"), sorted(ids)).values()
    assert len({path.name.casefold() for path in paths}) == len(ids)
    assert all(path.parent == Path("plots") for path in paths)


def test_files_that_the_user_did_not_name_replace_only_our_own():
    WRITERS["o.png"]("ours.png")
    outputs.check_own_pictures([Path("ours.png")])
    Figure((1, 1)).savefig("station.png")
    with pytest.raises(sg.InputError, match="not marked"):
        outputs.check_own_pictures([Path("station.png")])
    DATA.assign_attrs(comment=sg.load(STORED / "stations_3.nc").note).to_netcdf("stations.nc")
    with pytest.raises(sg.InputError, match=r"already has station\.png"):
        run_demo(Path("~"), print)


def test_a_demo_folder_of_release_040_is_the_demos_own():
    note = {"comment": sg.load(STORED / "stations_3.nc").note}
    for name in ("stations.nc", "climatology.nc"):
        DATA.assign_attrs(note).to_netcdf(name)
    Path("fit.nc").write_bytes((STORED / "stations_3.nc").read_bytes())
    grid = World().grid().drop_vars("crs").drop_attrs()
    grid.to_netcdf("elevation.nc")
    Figure((1, 1)).savefig("station.png")
    check_free(Path())
    os.utime("station.png", (0, Path("climatology.nc").stat().st_mtime + 3600))
    with pytest.raises(sg.InputError, match=r"already has station\.png"):
        check_free(Path())
    (grid + 1).to_netcdf("elevation.nc")
    with pytest.raises(sg.InputError, match=r"already has elevation\.nc"):
        check_free(Path())


def test_an_input_folder_is_walked_once_for_all_outputs(monkeypatch):
    Path("in").mkdir()
    names = [f"{number}.csv" for number in range(5)]
    for name in [*names, "in/a.csv"]:
        Path(name).touch()
    walked = []
    monkeypatch.setattr(guard, "members", lambda folder: walked.append(folder) or members(folder))
    with pytest.raises(sg.InputError, match="in the folder"):
        files.check_outputs([*names, "in/a.csv"], "in")
    assert len(walked) == 1


def test_only_checkpoints_are_removed_from_their_folder():
    (folder := Path(".fit.nc.unfinished")).mkdir()
    for name in (f"stations-{'0' * 32}.npz", "stations-mine.npz"):
        (folder / name).touch()
    remove_checkpoint(folder)
    assert [path.name for path in folder.iterdir()] == ["stations-mine.npz"]
