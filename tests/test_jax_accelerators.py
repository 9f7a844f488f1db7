"""What JAX would hand to a GPU or a TPU, and what crosses to the host."""

import re
from functools import partial

import numpy as np
import pytest

import arraymetrics as am

from .backends import JAX_DEVICE, assert_close

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.strictly

ROWS = 100_000
MACRO_F1 = partial(am.f1_score, average="macro")
each_platform = pytest.mark.parametrize("platform", ["cuda", "tpu"])


def lowered(function, platform, **dtypes):
    described = {name: jax.ShapeDtypeStruct((ROWS,), dtype) for name, dtype in dtypes.items()}
    return jax.jit(function).trace(**described).lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.backends("jax32")
@each_platform
@pytest.mark.parametrize(
    ("function", "dtypes"),
    [
        (partial(MACRO_F1, num_classes=10), {"y_pred": "i4"}),
        (partial(MACRO_F1, num_classes=100), {"y_pred": "i4", "sample_weight": "f4"}),
        (am.calibration_error, {"y_proba": "f4"}),
        (
            am.MetricSet([am.max_error, am.r2_score], num_groups=50),
            {"y_pred": "f4", "groups": "i4"},
        ),
    ],
    ids=["f1", "weighted", "calibration", "groups"],
)
def test_few_bins_take_no_scatter(platform, function, dtypes):
    assert "stablehlo.scatter" in lowered(function, "cpu", y_true="i4", **dtypes)
    assert "stablehlo.scatter" not in lowered(function, platform, y_true="i4", **dtypes)


@pytest.mark.backends("jax32")
@each_platform
@pytest.mark.parametrize(
    "more", [{}, {"mask": "?"}, {"sample_weight": "f4"}, {"queries": "i4"}], ids=str
)
def test_sorts_suit_the_radix_sort(platform, more):
    text = lowered(am.roc_auc_score, platform, y_true="i4", y_score="f4", **more)
    sorts = re.findall(
        r'"stablehlo.sort".*\n\s*\^bb0\((.*)\):\n((?:.*\n)*?)\s*stablehlo.return', text
    )
    assert sorts
    for arguments, comparison in sorts:
        key, *carried = re.findall(r"tensor<(\w+)>", arguments)[::2]
        assert comparison.count("\n") == 1
        assert not carried or (key == "ui32" and re.fullmatch(r"\D+(16|32|64)", *carried))


@pytest.mark.backends(*JAX_DEVICE)
@pytest.mark.parametrize("classes", [10, 3000])
def test_discovering_classes_copies_no_rows(lib, monkeypatch, classes):
    y, p = np.random.default_rng(0).integers(0, classes, (2, ROWS)) * 7 - 1
    sizes, get = [], jax.device_get

    def watched(tree):
        sizes.extend(x.size for x in jax.tree.leaves(tree))
        return get(tree)

    monkeypatch.setattr(jax, "device_get", watched)
    assert_close(MACRO_F1(lib.array(y), lib.array(p)), MACRO_F1(y, p), lib.tolerance)
    assert len(sizes) > 4
    assert max(sizes) < ROWS / 10


@pytest.mark.backends(*JAX_DEVICE)
def test_a_loop_under_the_transfer_guard(lib):
    rng = np.random.default_rng(0)
    data = {"y_true": rng.integers(0, 3, 64), "logits": rng.normal(size=(64, 3)).astype(lib.float)}
    functions = [MACRO_F1, am.log_loss, partial(am.roc_auc_score, multi_class="ovr")]
    metrics, on_device = am.MetricSet(functions, num_classes=3), lib.arrays(data)
    with jax.transfer_guard("disallow"):
        state = metrics.update(metrics.init(**on_device), **on_device)
        results = [metrics.compute(metrics.merge(state, state)), metrics(**on_device)]
    for values in results:
        assert_close(values, metrics(**data), lib.tolerance)
