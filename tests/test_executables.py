"""A later process finds the executables of earlier ones, and never those of other code."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

from spatialgh import executables
from spatialgh.caches import DiskCache
from spatialgh.errors import InputError
from spatialgh.executables import cached_jit
from spatialgh.language.priors import _any_log_density


@pytest.fixture
def work(tmp_path, monkeypatch):
    """`work(call)` returns the result as in a new process, and whether that took "lowering" and "compiling"."""
    monkeypatch.setenv("SPATIALGH_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("SPATIALGH_CACHE_MB", raising=False)
    steps = set()

    def note(owner, method, step):
        original = getattr(owner, method)
        monkeypatch.setattr(owner, method, lambda *a, **k: steps.add(step) or original(*a, **k))

    note(jax.stages.Traced, "lower", "lowering")
    note(jax.stages.Lowered, "compile", "compiling")

    def run(call):
        executables._slot.cache_clear()
        steps.clear()
        return call(), steps.copy()

    return run


def density(rate=3.0):
    return float(_any_log_density(0.5, dist.Gamma(2.0, rate))[0])


def test_our_own_function_is_not_even_traced_again(work):
    assert work(density) == (
        pytest.approx(stats.gamma(2, scale=1 / 3).logpdf(0.5), abs=1e-5),
        {"lowering", "compiling"},
    )
    assert work(lambda: density(5.0)) == (pytest.approx(stats.gamma(2, scale=0.2).logpdf(0.5), abs=1e-5), set())
    with jax.enable_x64(True):
        assert work(density)[0] == pytest.approx(stats.gamma(2, scale=1 / 3).logpdf(0.5), abs=1e-13)


def test_new_source_is_traced_and_another_processor_compiles(work, monkeypatch):
    work(density)
    monkeypatch.setattr(executables, "_SOURCE", "edited")
    assert work(density)[1] == {"lowering"}
    monkeypatch.setattr(executables, "_host", lambda: ("another",))
    assert work(density)[1] == {"lowering", "compiling"}


@pytest.mark.parametrize("size", [1, 5000])
def test_a_users_class_may_change_under_its_name(work, size):
    def prior(slope):
        constants = np.full(size, slope, np.float32)

        class Own(dist.Distribution):
            def log_prob(self, value):
                return (value * constants).max()

        return lambda: float(_any_log_density(1.0, Own())[0])

    assert work(prior(2)) == (2, {"lowering", "compiling"})
    assert work(prior(2)) == (2, {"lowering"})
    assert work(prior(3)) == (3, {"lowering", "compiling"})


def test_a_call_back_to_python_is_not_stored(work, tmp_path):
    function = cached_jit()(lambda x: jax.pure_callback(np.negative, x, x))
    assert work(lambda: function(jnp.ones(())))[0] == -1
    assert not list(tmp_path.iterdir())


def test_it_is_differentiated_as_jit_is():
    assert jax.grad(cached_jit(1)(lambda x, power: x**power))(2.0, 3) == 12


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:40] + bytes([b[40] ^ 1]) + b[41:]])
def test_a_damaged_entry_is_replaced(work, tmp_path, damage):
    expected = work(density)
    for path in tmp_path.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert work(density) == expected
    assert work(density) == (expected[0], set())


def test_the_cache_can_be_turned_off(work, tmp_path, monkeypatch):
    monkeypatch.setenv("SPATIALGH_CACHE_MB", "0")
    assert work(density) == work(density)
    assert not list(tmp_path.iterdir())
    monkeypatch.setenv("SPATIALGH_CACHE_MB", "1 GB")
    with pytest.raises(InputError, match="SPATIALGH_CACHE_MB"):
        work(density)


@pytest.mark.skipif(os.name != "posix", reason="it sets a folder's mode")
def test_a_chosen_folder_must_be_safe_too(work, tmp_path):
    tmp_path.chmod(0o777)
    assert DiskCache.chosen() is None


def test_the_entries_that_were_used_longest_ago_go_first(tmp_path, rng):
    disk, content = DiskCache(tmp_path, 3500), rng.bytes(1000)
    (tmp_path / "notes.txt").write_bytes(bytes(9000))
    for age, key in enumerate("abc"):
        disk.write(key, content)
        os.utime(disk._path(key), (age, age))
    disk.read("a")
    disk.write("d", content)
    assert [key for key in "abcd" if disk.read(key)] == list("acd")
    assert (tmp_path / "notes.txt").exists()


def test_writers_may_share_a_full_cache(tmp_path, rng):
    disk, contents = DiskCache(tmp_path, 50_000), [rng.bytes(20_000) for _ in range(5)]

    def use(turn):
        disk.write(str(turn % 5), contents[turn % 5])
        return disk.read(str(turn % 3)) in (None, contents[turn % 3])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, range(200)))


SESSION = """
import sys, jax, numpy as np, numpyro.distributions as dist, spatialgh as sg
steps, settings, count = [], dict(jax.config.values), int(sys.argv[1])
jax.monitoring.register_event_duration_secs_listener(lambda event, _, **about: steps.append(about.get("fun_name")))
rng = np.random.default_rng(count)
data = {"x": rng.random(count), "y": rng.weibull(2, count), "n": rng.poisson(3, count)}
mean = sg.exp(sg.Constant() + sg.Linear("x"))
fit = sg.Model(y=sg.Observed(dist.Weibull, scale=mean), n=sg.Observed(dist.Poisson, rate=mean)).fit(data, "map")
for column in fit.predict(data).values():
    column.interval(0.9), column.sample(count)
print(steps)
jax.jit(lambda x: x + len(sys.argv))(1.0)
assert settings.items() <= jax.config.values.items()
"""


@pytest.mark.slow
def test_new_data_in_a_new_process_compile_nothing_and_the_users_cache_is_their_own(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    environment = os.environ | {"SPATIALGH_CACHE_DIR": str(ours), "JAX_COMPILATION_CACHE_DIR": str(theirs)}
    environment |= {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}

    def run(*arguments):
        return subprocess.check_output([sys.executable, "-c", SESSION, *arguments], env=environment, text=True)

    assert "jit(_sample)" in run("60")
    entries = set(ours.iterdir())
    assert run("83", "with another function of the user's") == "[]\n"
    assert set(ours.iterdir()) == entries
    assert [path.name.startswith("jit__lambda") for path in theirs.glob("*-cache")] == [True, True]
