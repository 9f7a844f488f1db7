"""One of two JAX processes, each of which sees only its own half of the rows."""

import sys
from functools import partial

import jax
import numpy as np
from jaxlib import _jax

import arraymetrics as am

from . import data as d
from .backends import assert_close

address, rank = sys.argv[1], int(sys.argv[2])
# JAX has no setting for the address that Gloo listens on, which is otherwise the host name's.
_jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(
    address, 2, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
)

y, p = d.probability(np.random.default_rng(0), 256)
data = {"y_true": y, "y_pred": (p > 0.4).astype(int), "y_proba": p.astype(np.float32)}
metrics = am.MetricSet(
    [am.f1_score, am.r2_score, am.max_error, am.roc_auc_score, am.calibration_error],
    capacity=256,
)
mesh = jax.make_mesh((4,), ("data",))
rows = jax.NamedSharding(mesh, jax.P("data"))
shards = {
    name: jax.make_array_from_process_local_data(rows, x[128 * rank : 128 * (rank + 1)])
    for name, x in data.items()
}


@jax.jit
@jax.shard_map(mesh=mesh, in_specs=jax.P("data"), out_specs=jax.P())
def reduced(shard):
    return metrics.all_reduce(metrics.update(None, **shard), "data")


results = [
    metrics.compute(reduced(shards)),
    metrics.compute(jax.jit(metrics.update)(metrics.init(**shards), **shards)),
    metrics(**shards),
]
for values in results:
    assert_close(values, metrics(**data), 1e-6)
print(f"{len(results)} ways agree")
