"""What is particular to the compiled engine. ``--backend numba`` runs all the other tests on it."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from array_api_compat import array_namespace

import arraymetrics as am
from arraymetrics.backends.numpy import blocks

from .backends import assert_close

pytestmark = [pytest.mark.backends("numba"), pytest.mark.filterwarnings("ignore::UserWarning")]

MACRO_F1 = partial(am.f1_score, average="macro")
RNG = partial(np.random.default_rng, 0)


@pytest.fixture
def as_numpy(monkeypatch):
    """Checks that a call is compiled throughout, and gives what the default engine does."""

    def check(function, *args, tolerance=1e-12, **options):
        am.set_engine("numpy")
        expected = function(*args, **options)
        am.set_engine("numba")
        with monkeypatch.context() as patched:
            patched.setattr(blocks.BlockedProgram, "__call__", None)
            assert_close(function(*args, **options), expected, tolerance, bounded=False)

    return check


def applied(name, x):
    import numba

    from arraymetrics.backends.numba import functions

    function = getattr(functions, name)

    @numba.njit(error_model="numpy")
    def over(x, result):
        for at in range(len(x)):
            result[at] = function(x[at])
        return result

    return over(x, np.empty(len(x))), over


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p"])
@pytest.mark.parametrize(("prefix", "tolerance"), [("", 4 * 2.0**-52), ("short_", 1e-9)])
def test_exp_and_log_over_their_whole_range(name, prefix, tolerance):
    rng = RNG()
    sizes = np.concatenate([2 ** rng.uniform(-1074, 1024, 10**5), 2 ** rng.uniform(-8, 10, 10**5)])
    edges = [0, 5e-324, 1, np.inf, np.nan, 709.782, 709.783, 745.13, 745.14, np.finfo(float).max]
    sizes = np.concatenate([sizes, edges, 1 + rng.normal(size=10**4) * 1e-9])
    x = np.concatenate([sizes, -sizes])
    actual, loop = applied(prefix + name, x)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.longdouble)).astype(float)
    np.testing.assert_allclose(actual, expected, tolerance, 5e-324)
    assert "x double>" in loop.inspect_llvm(loop.signatures[0])  # It works on vectors.


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_half_is_read_exactly(name):
    import ml_dtypes

    bits = np.arange(2**16, dtype=np.uint16)
    with np.errstate(invalid="ignore"):
        expected = bits.view(getattr(ml_dtypes, name, name)).astype(float)
    np.testing.assert_array_equal(applied(f"from_{name}", bits)[0], expected)


def rows_of_logits(classes, rows):
    logits = RNG().normal(size=(rows, classes)).round(1)  # The largest is often tied.
    logits[1, :-1] = -np.inf
    y = RNG().integers(0, classes, rows)
    y[1] = classes - 1
    mask = np.arange(rows) % 7 != 2
    y[~mask], logits[~mask] = -100, np.nan
    return {"y_true": y, "logits": logits, "mask": mask}


@pytest.mark.parametrize("classes", [2, 32, 33, 10_000])
@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_logits_of_each_width_and_layout(as_numpy, classes, layout):
    data = rows_of_logits(classes, 2500 if classes < 100 else 300)
    x = data["logits"]
    data["logits"] = x.repeat(2, 1)[:, ::2] if layout == "strided" else np.asarray(x, order=layout)
    functions = [MACRO_F1, am.log_loss, am.brier_score_loss, am.calibration_error]
    as_numpy(am.MetricSet([*functions, partial(am.top_k_accuracy_score, k=1)]), **data)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_are_read_in_place(as_numpy, dtype):
    import ml_dtypes

    from .test_host import peak_memory

    y, p = RNG().normal(size=(2, 3_000_000)).astype(getattr(ml_dtypes, dtype, dtype))
    call = partial(am.mean_squared_error, y[::-2], p[::2], mask=RNG().random(len(y) // 2) < 0.9)
    as_numpy(call, tolerance=1e-6)
    assert peak_memory(call) < 50_000


@pytest.mark.parametrize("groups", [None, 3])
@pytest.mark.parametrize("outputs", [(), (1,), (3,), (60,)])
def test_sums_of_equal_terms_do_not_drift(groups, outputs):
    rows = 6_000_000 // np.prod(outputs, dtype=int)
    metrics = am.MetricSet([am.mean_absolute_error], num_groups=groups)
    y, ids = np.full((rows, *outputs), 0.1), np.arange(rows) % 3 if groups else None
    assert_close(
        metrics(y, y * 0, groups=ids)["mean_absolute_error"] * np.ones(3), [0.1] * 3, 1e-14
    )


def test_a_metric_of_ones_own_is_compiled_if_it_can_be(as_numpy):
    def loss(y_true, y_pred, *, through):
        xp = array_namespace(y_true)
        return xp.mean(getattr(xp, through)(xp.abs(y_true - y_pred)))

    y, p = RNG().normal(size=(2, 100))
    as_numpy(am.metric(loss), y, p, through="log1p")
    assert_close(am.metric(loss)(y, p, through="tanh"), loss(y, p, through="tanh"), 1e-12)


@pytest.mark.parametrize("positives", [0.001, 0.5, 1])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int16])
def test_rankings(as_numpy, positives, dtype):
    y, score = RNG().random(200_000) < positives, (RNG().normal(size=200_000) * 3).astype(dtype)
    y[0], score[:2] = False, (0.0, -0.0)
    metrics = am.MetricSet([am.roc_auc_score, am.average_precision_score])
    as_numpy(metrics, y, y_score=score)
    as_numpy(metrics, y, y_score=np.sort(score))


def test_new_lengths_labels_and_options_compile_nothing():
    from arraymetrics.backends.numba.compiler import compiled

    def score(rows, labels):
        y, p = RNG().choice(labels, (2, rows))
        MACRO_F1(y, p)
        am.f1_score(*RNG().choice(labels[:2], (2, rows)), pos_label=labels[1])
        am.huber_loss(y * 1.0, p * 1.0, delta=labels[1])

    score(100, [3, 9, 20, 21, 22])
    before = compiled.cache_info().currsize
    for rows, labels in [(1000, [5, 70, 71, 90, 91, 95]), (1_000_001, [2, 8, 9, 11, 12, 13, 40])]:
        score(rows, labels)
    assert compiled.cache_info().currsize == before


def started(script, cache, engine="numba"):
    env = os.environ | {"ARRAYMETRICS_ENGINE": engine, "XDG_CACHE_HOME": str(cache)}
    command = [sys.executable, "-c", f"import sys, numpy as np, arraymetrics as am\n{script}"]
    return subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def output(process):
    return process.communicate(timeout=120)[0]


@pytest.mark.slow
def test_processes_share_the_cache_on_disk(tmp_path):
    script = """
assert "numba" not in sys.modules
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
    print(am.mean_squared_error(np.arange(4.0), np.zeros(4)), bool(passes.buffer))
"""
    racing = [output(x) for x in [started(script, tmp_path) for _ in range(3)]]
    assert "3.5 True\n" in racing
    assert set(racing) <= {"3.5 True\n", "3.5 False\n"}
    output(started(script, tmp_path))
    assert output(started(script, tmp_path)) == "3.5 False\n"
    assert (tmp_path / "arraymetrics" / "kernels").stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_a_fork_while_another_thread_compiles(tmp_path):
    script = """
import os, threading, time, warnings
warnings.simplefilter("ignore")
am.set_engine("numba")
y = np.arange(3e6)
threading.Thread(target=am.r2_score, args=(y, y)).start()
time.sleep(0.1)
if os.fork() == 0:
    os._exit(am.max_error(y, y + 1) != 1)
print(os.wait()[1])
"""
    assert output(started(script, tmp_path)) == "0\n"


def test_a_choice_that_cannot_be_met_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="'numpy' or 'numba', not 'cuda'"):
        am.set_engine("cuda")
    call = "am.max_error([1.0], [2.0])"
    assert "ARRAYMETRICS_ENGINE must be" in output(started(call, tmp_path, "fast"))
    for choice, engine in [("am.set_engine('numba')", "numpy"), (call, "numba")]:
        message = output(started(f"sys.modules['numba'] = None\n{choice}", tmp_path, engine))
        assert 'pip install ".[numba]"' in message
