"""Jitted updates beside metrax and CLU, which check nothing, and eager JAX on ragged batches."""

import time
from functools import partial

import jax
import jax.numpy as jnp
import metrax
from clu import metrics as clu

import arraymetrics as am

from . import timing, workloads
from .timing import count, duration, times
from .workloads import generate


class Update:
    """One jitted step from a state and a batch to a new state."""

    def __init__(self, step, state, compute, *batch):
        self._args, self.compute = (state, *batch), compute
        start = time.perf_counter()
        self._step = jax.jit(step)
        compiled = self._step.lower(*self._args).compile()
        self.compile_time = time.perf_counter() - start
        self.scratch = compiled.memory_analysis().temp_size_in_bytes

    def __call__(self):
        return jax.block_until_ready(self._step(*self._args))


def ours(functions, argument, y, p, **sizes):
    metrics = am.MetricSet(functions, **sizes)

    def step(state, y, p):
        return metrics.update(state, y, **{argument: p})

    def first_value(state):
        return next(iter(metrics.compute(state).values()))

    return Update(step, metrics.init(y, **{argument: p}), first_value, y, p)


def theirs(kind, of_batch, y, p):
    def step(state, y, p):
        if kind is metrax.FBetaScore:  # It has no merge of its own.
            return jax.tree.map(jnp.add, state, of_batch(y, p))
        return state.merge(of_batch(y, p))

    return Update(step, kind.empty(), lambda state: state.compute(), y, p)


def in_metrax(kind, y, p, **options):
    return theirs(kind, lambda y, p: kind.from_model_output(p, y, **options), y, p)


def in_clu(term, y, p):
    return theirs(clu.Average, lambda y, p: clu.Average.from_model_output(term(y, p)), y, p)


def _batch(kind, rows):
    return tuple(map(jnp.asarray, generate(kind, rows)))


def _contests(rows, vocabulary):
    """Each has a name, a number of rows, our update, and the peers' updates by name."""
    y, p = _batch(workloads.values, rows)
    peers = {"metrax": in_metrax(metrax.MSE, y, p), "CLU": in_clu(lambda y, p: (y - p) ** 2, y, p)}
    yield "MSE", rows, ours([am.mean_squared_error], "y_pred", y, p), peers
    peers = {"metrax": in_metrax(metrax.RSQUARED, y, p)}
    yield "R2", rows, ours([am.r2_score], "y_pred", y, p), peers

    y, p = _batch(workloads.binary, rows)
    peers = {"metrax": in_metrax(metrax.Accuracy, y, p), "CLU": in_clu(jnp.equal, y, p)}
    yield "accuracy", rows, ours([am.accuracy_score], "y_pred", y, p), peers
    peers = {"metrax": in_metrax(metrax.FBetaScore, y, p)}
    yield "F1", rows, ours([am.f1_score], "y_pred", y, p), peers

    y, p = _batch(workloads.probability, rows)
    peers = {"metrax": in_metrax(metrax.AUCROC, y, p)}
    binned = ours([partial(am.roc_auc_score, bins=4096)], "y_score", y, p)
    yield "AUC, bins=4096", rows, binned, peers
    exact = Update(lambda _, y, p: am.roc_auc_score(y, p), (), float, y, p)
    yield "AUC, exact, one shot", rows, exact, peers

    z = jax.random.normal(jax.random.key(0), (1, 2048, vocabulary), jnp.bfloat16)
    y = jax.random.randint(jax.random.key(1), z.shape[:2], 0, vocabulary)
    peers = {"metrax": in_metrax(metrax.Perplexity, y, z, from_logits=True)}
    perplexity = ours([am.perplexity], "logits", y, z)
    yield f"perplexity, {vocabulary:,} bfloat16 logits", 2048, perplexity, peers

    y, p = _batch(workloads.probability, 256)
    peers = {"metrax": in_metrax(metrax.FBetaScore, y, p)}
    five = [am.f1_score, am.accuracy_score, am.precision_score, am.recall_score, am.log_loss]
    yield "five metrics; the peer does F1 alone", 256, ours(five, "y_proba", y, p), peers


def loops(options):
    headings = ["Update", "Rows", "Ours", "Peer", "Its time", "Ratio"]
    headings += ["Compile: ours, peer", "Scratch: ours, peer"]
    row = timing.table("Under jit, on the CPU", *headings)
    sizes = (10**3, 100) if options.quick else (10**6, 32_000)
    for name, rows, update, peers in _contests(*sizes):
        if options.only not in name:
            continue
        seconds, states = timing.race({"ours": update, **peers}, rounds=15)
        for peer, other in peers.items():
            values = float(update.compute(states["ours"])), float(other.compute(states[peer]))
            assert timing.agree(*values, 0.03), (name, peer, values)  # metrax works in bfloat16.
            row(
                name,
                f"{rows:,}" if rows < 10**4 else count(rows),
                duration(seconds["ours"]),
                peer,
                duration(seconds[peer]),
                times(seconds[peer] / seconds["ours"]),
                ", ".join(f"{x.compile_time:.2f} s" for x in (update, other)),
                ", ".join(f"{x.scratch / 1e6:.1f} MB" for x in (update, other)),
            )
    _large_states(20 if options.quick else 1000)
    _ragged()


def _donating(step, state, *batch):
    step, states = jax.jit(step, donate_argnums=0), [state]
    return lambda: states.append(jax.block_until_ready(step(states.pop(), *batch)))


def _large_states(classes):
    """Beside the least that could fill such a table: unchecked, and wrong past 2**31 rows."""
    z = jax.random.normal(jax.random.key(0), (256, classes))
    y, columns = jax.random.randint(jax.random.key(1), (256,), 0, classes), jnp.arange(classes)

    def into_bins(table, y, z):
        bins = (jax.nn.softmax(z) * 4095).astype(int)
        return table.at[columns, bins, (y[:, None] == columns).astype(int)].add(1)

    def into_matrix(table, y, z):
        return table.at[y, z.argmax(1)].add(1)

    binned = partial(am.roc_auc_score, multi_class="ovr", bins=4096)
    title = f"A donated state of {classes:,} classes, and 256 rows of logits"
    row = timing.table(title, "Update", "Ours", "A bare scatter", "Cost")
    for name, metric, bare, shape in (
        ("AUC of each class, bins=4096", binned, into_bins, (classes, 4096, 2)),
        ("confusion matrix", am.confusion_matrix, into_matrix, (classes, classes)),
    ):
        metrics = am.MetricSet([metric])
        update = partial(lambda metrics, state, y, z: metrics.update(state, y, logits=z), metrics)
        rivals = {
            "ours": _donating(update, metrics.init(y, logits=z), y, z),
            "bare": _donating(bare, jnp.zeros(shape, int), y, z),
        }
        own, theirs = timing.race(rivals, rounds=15, budget=3)[0].values()
        row(name, duration(own), duration(theirs), times(own / theirs))


def _ragged():
    y, p = generate(workloads.values, 1000)
    batches = [jax.device_put((y[:rows], p[:rows])) for rows in range(100, 300)]
    metrics, state = am.MetricSet([am.r2_score, am.mean_absolute_error]), None
    start = time.perf_counter()
    for batch in batches:
        state = metrics.update(state, *batch)
    each = (time.perf_counter() - start) / len(batches)
    print(f"\nEager updates on batches of 200 different lengths take {duration(each)} each.")
