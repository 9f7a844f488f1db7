"""Every public name has a docstring whose example runs."""

import doctest
import inspect

import pytest

import arraymetrics as am

FUNCTIONS = [name for name in am.__all__ if inspect.isfunction(getattr(am, name))]


@pytest.mark.parametrize("name", [*FUNCTIONS, "MetricSet"])
def test_example(name):
    names = {**vars(am), "np": pytest.importorskip("numpy")}
    test = doctest.DocTestParser().get_doctest(getattr(am, name).__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted
    assert not failed
