"""Dask arrays are scored chunk by chunk, where they are."""

import threading
from functools import partial

import numpy as np
import pytest

import arraymetrics as am

from . import data as d
from .backends import assert_close
from .cases import ROWS, each_case


@pytest.fixture
def da():
    import dask.array

    with dask.config.set(scheduler="synchronous"):
        yield dask.array


@each_case()
@pytest.mark.filterwarnings("ignore:This needs all the rows")
def test_equals_numpy(da, case):
    data = case.data(np.float64) | {"mask": np.arange(ROWS) % 5 != 4}
    # No two arguments are cut alike.
    chunks = dict.fromkeys(data, 25) | {"y_true": 40, "mask": 96}
    chunks[case.argument] = (30, 2, 7, 1)[: data[case.argument].ndim]
    lazy = {name: da.from_array(x, chunks[name]) for name, x in data.items()}
    assert_close(case(lazy), case(data), 1e-12, bounded=case.bounded)


def test_sets_streams_groups_text_and_host_data(da):
    y, p = d.multiclass(np.random.default_rng(0), 5000)
    words, groups, weights = np.array(["a", "b", "c", "d"], object), y % 2, np.arange(5000.0)
    f1 = partial(am.f1_score, average="macro", labels=words)
    metrics = am.MetricSet([am.accuracy_score, f1], num_groups=2)
    expected = metrics(words[y], words[p], groups=groups, sample_weight=weights)
    lazy = da.from_array(words[y], 700), words[p].tolist()
    extra = {"groups": da.from_array(groups, 999), "sample_weight": weights}
    assert_close(metrics(*lazy, **extra), expected, 1e-12)
    assert_close(metrics.compute(metrics.update(None, *lazy, **extra)), expected, 1e-12)


def test_unknown_lengths_tokens_and_bad_values(da):
    x = da.arange(10, chunks=3)
    assert am.mean_absolute_error(x[x > 5], x[x < 4]) == 6
    y, z = np.arange(24).reshape(6, 4) % 5, np.random.default_rng(0).normal(size=(6, 4, 5))
    perplexity = am.perplexity(da.from_array(y, 2), logits=da.from_array(z, 2))
    assert_close(perplexity, am.perplexity(y, logits=z), 1e-12)
    with pytest.raises(ValueError, match="y_pred holds missing"):
        am.r2_score(x, da.where(x == 7, np.nan, x))


def test_only_exact_ranks_gather_and_they_say_so(da):
    y, s = (da.from_array(x, 10) for x in d.probability(np.random.default_rng(0), 50))
    with pytest.warns(UserWarning, match="gathered into this process"):
        exact = am.roc_auc_score(y, s)
    assert am.roc_auc_score(y, s, bins=4096) == pytest.approx(exact, abs=1e-3)


CHUNK, CHUNKS = 10**6, 160


def _chunk(number):
    return np.random.default_rng(number).normal(1e6, 1, CHUNK)


@pytest.mark.slow
def test_more_data_than_memory_and_a_worker_that_restarts():
    import dask
    import dask.array as da
    from distributed import Client, Event, LocalCluster

    def load(number):
        if number == CHUNKS // 2:
            Event("halfway").set()
            Event("restarted").wait(60)
        return _chunk(number % 4)

    chunks = [da.from_delayed(dask.delayed(load)(n), (CHUNK,), float) for n in range(CHUNKS)]
    y = da.concatenate(chunks)
    metrics, limit = am.MetricSet([am.mean_absolute_error, am.r2_score]), 500e6
    assert y.nbytes > 2 * limit
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=limit, **options) as cluster,
        Client(cluster) as client,
    ):
        before = set(client.nthreads())

        def restart():
            Event("halfway", client).wait(60)
            client.restart_workers([min(before)])
            Event("restarted", client).set()

        saboteur = threading.Thread(target=restart)
        saboteur.start()
        actual = metrics(y, da.round(y))
        saboteur.join()
        assert len(before - set(client.nthreads())) == 1
    whole = np.concatenate([_chunk(number) for number in range(4)])
    assert_close(actual, metrics(whole, whole.round()), 1e-12)
