"""What tensors cost on the path of an accelerator, counted on the CPU."""

import weakref
from functools import partial

import numpy as np
import pytest

import arraymetrics as am

from .backends import assert_close

pytestmark = pytest.mark.backends("torch-device", "torch32-device")
MACRO_F1 = partial(am.f1_score, average="macro")


def watcher():
    """Lists the operations that are not views, and follows the memory that they allocate."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    class Watcher(TorchDispatchMode):
        def __init__(self):
            super().__init__()
            self.operations, self.alive, self.peak = [], 0, 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if not function.is_view:
                self.operations.append(function.overloadpacket.__name__)
                if isinstance(result, torch.Tensor):
                    self.change(result.nbytes)
                    weakref.finalize(result.untyped_storage(), self.change, -result.nbytes)
            return result

        def change(self, size):
            self.alive += size
            self.peak = max(self.peak, self.alive)

    return Watcher()


@pytest.mark.parametrize("weights", [None, np.linspace(1, 2, 256)], ids=["plain", "weighted"])
def test_an_update_neither_sorts_nor_waits(lib, monkeypatch, weights):
    rng = np.random.default_rng(0)
    data = {"y_true": rng.integers(0, 10, 256), "logits": rng.normal(size=(256, 10))}
    data = lib.arrays(data if weights is None else data | {"sample_weight": weights})
    metrics = am.MetricSet([am.accuracy_score, am.log_loss, MACRO_F1], num_classes=10)
    state = metrics.update(None, **data)
    monkeypatch.setattr(lib.xp.Tensor, "numpy", None)
    with watcher() as seen:
        metrics.update(state, **data)
    assert "index_add_" in seen.operations
    assert weights is not None or lib.bits == 32 or len(seen.operations) < 90
    assert not {"sort", "_local_scalar_dense", "nonzero", "lift_fresh"} & set(seen.operations)


@pytest.mark.slow
def test_perplexity_needs_little_memory_beside_its_logits(lib):
    torch = lib.xp
    logits = torch.randn(1024, 32_000, generator=torch.Generator().manual_seed(0)).bfloat16()
    y = torch.arange(1024)
    with watcher() as seen:
        value = am.perplexity(y, logits=logits, num_classes=32_000)
    assert 0 < seen.peak < 1.5 * logits.nbytes
    expected = torch.nn.functional.cross_entropy(logits.double(), y)
    assert_close(value.log(), expected, lib.tolerance)


def test_blocks_add_up_and_report_a_bad_row_in_the_last(lib, monkeypatch):
    monkeypatch.setattr("arraymetrics.backends.torch._SMALLEST_BLOCK", 1)
    y, p = np.random.default_rng(0).normal(size=(2, 101)).astype(lib.float)
    data = {"y_true": y, "y_pred": p, "mask": np.arange(101) > 9, "groups": np.arange(101) % 3}
    metrics = am.MetricSet([am.r2_score, am.max_error, am.mean_absolute_error], num_groups=3)
    assert_close(metrics(**lib.arrays(data)), metrics(**data), lib.tolerance)
    p[-1] = np.nan
    with pytest.raises(ValueError, match="y_pred holds missing"):
        metrics(**lib.arrays(data))


@pytest.mark.backends("torch32-device")
def test_long_integers_are_exact_or_refused_in_32_bits(lib):
    y, p = lib.array([2**30 + 1, 1]), lib.array([2**30, 1])
    assert am.mean_absolute_error(y, p) == am.accuracy_score(y, p) == 0.5
    kept = am.MetricSet([am.median_absolute_error], capacity=2)
    for call in (am.mean_absolute_error, lambda *x: kept.compute(kept.update(None, *x))):
        with pytest.raises(ValueError, match="y_true holds integers beyond the 32 bits"):
            call(y + 2**40, p)
