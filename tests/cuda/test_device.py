"""What only a real GPU can show."""

import numpy as np
import pytest

import arraymetrics as am

from ..backends import assert_close
from ..cases import ROWS, each_case, summarises
from ..test_laws import padded
from .test_kernels import REGRESSION, values

pytestmark = [pytest.mark.backends("cupy"), pytest.mark.filterwarnings("ignore::UserWarning")]

# The duration is in clock cycles: about half a second.
SPIN = """
extern "C" __global__ void spin() {
    for (const long long start = clock64(); clock64() - start < 1000000000LL;) {}
}
"""


@each_case(summarises)
@pytest.mark.parametrize("capacity", [None, 4 * ROWS])
def test_update_and_merge_can_be_captured(lib, case, capacity):
    """Capture raises if anything waits. The graph must then read whatever its inputs hold."""
    cupy, metrics = lib.xp, case.in_set(capacity=capacity)
    first, second = (case.data(lib.float, seed=seed) for seed in range(2))
    stream, pool = cupy.cuda.Stream(non_blocking=True), cupy.cuda.MemoryPool()
    with stream:
        batch = lib.arrays(padded(first))
        before = metrics.update(None, **batch)
        metrics.merge(before, before)
        with cupy.cuda.using_allocator(pool.malloc):
            stream.begin_capture()
            try:
                state = metrics.merge(before, metrics.update(None, **batch))
            finally:
                graph = stream.end_capture()
        for name, x in lib.arrays(padded(second)).items():
            batch[name][...] = x
        graph.launch(stream)
        actual = metrics.compute(state)["m"]
        both = {name: np.concatenate([x, second[name]]) for name, x in first.items()}
        assert_close(actual, case(both), 1e-12, bounded=case.bounded)


def test_an_epoch_of_graph_launches(lib):
    """As ``docs/gpu.md`` has it."""
    cupy, batches = lib.xp, [values(1000, seed=seed) for seed in range(3)]
    metrics = am.MetricSet([*REGRESSION, am.median_absolute_error], capacity=3000)
    stream, pool = cupy.cuda.Stream(non_blocking=True), cupy.cuda.MemoryPool()
    with stream:
        inputs = lib.arrays(batches[0])
        metrics.update(None, **inputs)
        with cupy.cuda.using_allocator(pool.malloc):
            stream.begin_capture()
            latest = metrics.update(None, **inputs)
            graph = stream.end_capture()
        state, expected = metrics.init(**inputs), None
        for batch in batches:
            for name, x in lib.arrays(batch).items():
                inputs[name][...] = x
            graph.launch()
            state, expected = metrics.merge(state, latest), metrics.update(expected, **batch)
        assert_close(metrics.compute(state), metrics.compute(expected), 1e-12)


def test_update_queues_on_the_current_stream_and_returns(lib):
    cupy, metrics, data = lib.xp, am.MetricSet(REGRESSION), values(100_000)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        real, batch = lib.arrays(data), lib.arrays({name: x * 0 for name, x in data.items()})

        def step():
            for name, x in real.items():
                batch[name][...] = x
            return metrics.merge(metrics.init(**batch), metrics.update(None, **batch))

        step()  # Compiling, and growing the memory pool, may wait.
        for x in batch.values():
            x.fill(0)
        cupy.RawKernel(SPIN, "spin")((1,), (1,), ())
        state = step()
        assert not stream.done
        # On any other stream, the update would have run early and seen zeros.
        assert_close(metrics.compute(state), metrics(**data), 1e-12)


def test_more_than_two_billion_rows(lib):
    cupy, rows = lib.xp, 2**31 + 1001
    y = cupy.zeros(rows, np.int8)
    y[-1000:] = 1
    p = cupy.broadcast_to(cupy.zeros((), np.int8), (rows,))
    assert am.confusion_matrix(y, p, num_classes=2).tolist() == [[rows - 1000, 0], [1000, 0]]
    assert float(am.mean_absolute_error(y, p)) == 1000 / rows


def test_inputs_on_another_device(lib):
    cupy, data = lib.xp, values(5000)
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("there is one GPU")
    metrics = am.MetricSet([*REGRESSION, am.median_absolute_error])
    with cupy.cuda.Device(1):
        there = lib.arrays(data)
    for actual in (metrics(**there), metrics.compute(metrics.update(None, **there))):
        assert {x.device.id for x in actual.values()} == {1}
        assert_close(actual, metrics(**data), 1e-12)
