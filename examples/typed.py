"""What a type checker sees of the results. Check it with ``mypy examples/typed.py``."""

from functools import partial
from typing import Any, assert_type

import jax
import jax.numpy as jnp
import numpy as np

import arraymetrics as am

y, p = np.array([0, 1, 1, 0] * 5), np.array([0.1, 0.8, 0.4, 0.5] * 5)
labels = [0, 1, 0, 0] * 5

assert_type(am.mean_squared_error(y, p), float)
assert_type(am.f1_score(y, labels, average="macro"), float)
assert_type(am.log_loss(y, logits=p), float)
assert_type(am.roc_auc_score(y_true=y, y_score=p), float)
assert_type(am.f1_score(y, labels, average=None), Any)  # An array.
assert_type(am.mean_squared_error(jnp.asarray(y), jnp.asarray(p)), jax.Array)
assert_type(am.mean_squared_error(y, jnp.asarray(p)), jax.Array)


@am.metric(best="lowest")
def mean_delay(delay: Any) -> Any:
    return delay.mean()


assert_type(mean_delay(p, mask=y > 0), float)

metrics = am.MetricSet([am.accuracy_score, partial(am.f1_score, average="macro")])
assert_type(am.bootstrap(am.accuracy_score, y, labels), am.Interval)
assert_type(am.bootstrap(metrics, y, labels), dict[str, am.Interval])
assert_type(am.compare(am.accuracy_score, y, y, labels), am.Comparison)
assert_type(am.compare([am.accuracy_score], y, y, labels), dict[str, am.Comparison])
assert_type(am.best_threshold(y, p), am.Threshold)
assert_type(am.flatten(metrics(y, labels)), dict[str, float])
