"""Every public name has a docstring that lists its parameters, and an example that runs."""

import doctest
import inspect
import re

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


def public_callables():
    yield from ((name, getattr(am, name)) for name in [*FUNCTIONS, "MetricSet"])
    for module in (am.plot, am.formulas, am.testing):
        yield from ((f"{module.__name__}.{x}", getattr(module, x)) for x in module.__all__)
    for name, method in vars(am.MetricSet).items():
        if inspect.isfunction(method) and (name == "__call__" or not name.startswith("_")):
            yield f"MetricSet.{name}", method


@pytest.mark.parametrize(("name", "function"), dict(public_callables()).items())
def test_every_parameter_has_its_line(name, function):
    section = inspect.getdoc(function).partition("Args:\n")[2].partition("\n\n")[0]
    listed = re.findall(r"^    \**(\w+): \S", section, re.MULTILINE)
    assert listed == [x for x in inspect.signature(function).parameters if x != "self"]
    assert "Args:" in inspect.getsource(function)  # Editors read the source, and do not run it.
