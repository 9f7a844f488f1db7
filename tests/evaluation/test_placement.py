import numpy as np
import pytest

import arraymetrics as am


@pytest.mark.backends("cuda-emulated")
def test_the_tools_work_on_a_device_that_is_not_the_current_one(lib):
    with lib.xp.cuda.Device(1):
        y, p = lib.array(np.arange(40) % 2), lib.array(np.arange(40) / 40)
    results = [
        am.baseline(am.log_loss, y, y),
        am.bootstrap(am.roc_auc_score, y, p, n_resamples=5).low,
        am.compare(am.mean_absolute_error, y, p, y, n_resamples=5).low,
        am.best_threshold(y, p).value,
        am.metric_at_thresholds(y, p, am.accuracy_score)[0],
        am.split(40, stratify=y).test,
        am.bias_variance(y, [p, p]).total,
        am.l1_penalty(p),
        am.project_l1_ball(p),
    ]
    assert {x.device.id for x in results} == {1}
    report = am.evaluate(task="regression", train=(p, p), test=(p, p), n_resamples=5)
    assert report.verdict == "good fit"
