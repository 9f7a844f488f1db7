"""Trains a small network with Flax and Optax, and logs and evaluates it under jit."""

from functools import partial

import jax
import numpy as np
import optax
import sklearn.metrics
from array_api_compat import array_namespace
from flax import nnx
from scipy.special import softmax
from sklearn.datasets import load_digits

import arraymetrics as am

jax.config.update("jax_num_cpu_devices", 4)  # Without accelerators, pretend to have four devices.
mesh = jax.make_mesh((jax.device_count(),), ("data",), (jax.sharding.AxisType.Auto,))
BATCH = 32 * jax.device_count()

images, digits = load_digits(return_X_y=True)
images = (images / 16).astype(np.float32)
order = np.random.default_rng(0).permutation(len(digits))
train, test = order[:1280], order[1280:]

rngs = nnx.Rngs(0)
graph, params = nnx.split(
    nnx.Sequential(nnx.Linear(64, 32, rngs=rngs), nnx.relu, nnx.Linear(32, 10, rngs=rngs))
)
optimiser = optax.adam(0.01)
moments = optimiser.init(params)


@am.metric(best="highest")
def margin(y_true, y_proba):
    """How far the true class's probability is ahead of the best other one's, on average."""
    xp = array_namespace(y_true, y_proba)
    is_true = y_true[:, None] == xp.arange(y_proba.shape[1])
    own, others = xp.where(is_true, y_proba, 0.0), xp.where(is_true, 0.0, y_proba)
    return xp.mean(xp.max(own, axis=-1) - xp.max(others, axis=-1))


logged = am.MetricSet(
    {"loss": am.mean_of("loss"), "gradient norm": am.mean_of("norm"), "margin": margin}
)
metrics = am.MetricSet(
    {
        "accuracy": am.accuracy_score,
        "macro F1": partial(am.f1_score, average="macro"),
        "top 3": partial(am.top_k_accuracy_score, k=3),
        "log loss": am.log_loss,
        "AUC": partial(am.roc_auc_score, multi_class="ovr"),
    },
    capacity=len(test),  # The exact AUC keeps the rows.
)


def predict(params, x):
    return nnx.merge(graph, params)(x)


@jax.jit
def train_step(params, moments, log, x, y):
    def objective(params):
        logits = predict(params, x)
        return am.log_loss(y, logits=logits), logits

    (loss, logits), gradients = jax.value_and_grad(objective, has_aux=True)(params)
    log = logged.update(log, y, logits=logits, loss=loss, norm=optax.tree.norm(gradients))
    updates, moments = optimiser.update(gradients, moments)
    return optax.apply_updates(params, updates), moments, log


@partial(jax.jit, donate_argnums=0)
def eval_step(state, params, x, y):
    return metrics.update(state, y, logits=predict(params, x), mask=y >= 0)


def padded_batches(rows):
    x = np.pad(images[rows], [(0, -len(rows) % BATCH), (0, 0)])
    y = np.pad(digits[rows], (0, -len(rows) % BATCH), constant_values=-1)
    batches = zip(x.reshape(-1, BATCH, 64), y.reshape(-1, BATCH), strict=True)
    return jax.device_put(list(batches), jax.NamedSharding(mesh, jax.P("data")))


test_batches = padded_batches(test)
for epoch in range(1, 6):
    log = logged.init(digits[:64], logits=predict(params, images[:64]), loss=0.0, norm=0.0)
    for rows in train.reshape(-1, 64):
        params, moments, log = train_step(params, moments, log, images[rows], digits[rows])
    x, y = test_batches[0]
    state = metrics.init(y, logits=jax.eval_shape(predict, params, x))
    for x, y in test_batches:
        state = eval_step(state, params, x, y)
    values = metrics.compute(state)
    line = am.flatten(logged.compute(log), "train/") | am.flatten(values, "test/")
    print(f"epoch {epoch}:", ", ".join(f"{name} {value:.4f}" for name, value in line.items()))

y, p = digits[test], softmax(np.asarray(predict(params, images[test]), np.float64), axis=1)
expected = [
    sklearn.metrics.accuracy_score(y, p.argmax(1)),
    sklearn.metrics.f1_score(y, p.argmax(1), average="macro"),
    sklearn.metrics.top_k_accuracy_score(y, p, k=3),
    sklearn.metrics.log_loss(y, p),
    sklearn.metrics.roc_auc_score(y, p, multi_class="ovr"),
]
np.testing.assert_allclose(list(values.values()), expected, rtol=0, atol=1e-6)
print("scikit-learn agrees.")
