from functools import partial

import numpy as np

import arraymetrics as am

from .test_plot import ax, texts

__all__ = ["ax"]


def test_the_report_runs_from_baseline_to_perfect(ax):
    y = np.arange(100) % 2
    splits = {"train": (y, y), "validation": (y, 0 * y), "test": (y, y ^ (np.arange(100) < 20))}
    am.plot.report(am.evaluate(metrics=[am.accuracy_score, am.zero_one_loss], **splits), ax=ax)
    places = [line.get_xdata() for line in ax.lines[:3]]
    np.testing.assert_allclose(places, [[1, 1], [0, 0], [0.6, 0.6]])
    assert ax.get_title() == "Verdict: overfitting"


def test_the_plot_shows_the_shares_and_scores_that_the_text_gives(ax):
    rng = np.random.default_rng(0)
    y = rng.normal([[0], [3]], 1, (2, 500))
    p = y + rng.normal(0, 0.8, y.shape)
    report = am.evaluate(task="regression", train=(y[0], p[0]), test=(y[1], p[1]), n_resamples=100)
    am.plot.report(report, ax=ax)
    train, test, *marks = (line.get_xdata()[0] for line in ax.lines[:4])
    assert f"or {test:.0%} of the room" in report.evidence[1]
    assert f"or {train - test:.0%} of the room" in report.evidence[2]
    assert list(report.marks) == ["best constant for test", "needed for a good fit"]
    assert marks[0] < test < marks[1]
    for label in texts(ax.get_legend().texts)[2:]:
        assert label.split(": ")[1] in " ".join(report.evidence)


def test_it_needs_no_training_rows_and_no_finite_room(ax):
    x, y = np.random.default_rng(0).random((2, 40, 3, 3, 3))
    psnr = partial(am.peak_signal_noise_ratio, data_range=1)
    report = am.evaluate(metrics={"$": psnr}, test=(x, x + y / 9), attainable=24, n_resamples=50)
    am.plot.report(report, ax=ax)
    assert ax.get_title() == "Verdict: good fit"
    assert "no scale" in texts(ax.texts)[0]
