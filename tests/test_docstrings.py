"""Every public name has a numpydoc docstring that fits its signature. Their examples run as doctests."""

import inspect
from importlib import import_module

import pytest
from numpydoc.docscrape import NumpyDocString

import cmf_core
import cmf_core.dask
from cmf_core.evaluation.report import verdict


def public_objects():
    yield "verdict", verdict
    for module in map(import_module, ["cmf_core", "cmf_core.tensor", "cmf_core.dask"]):
        for name in module.__all__:
            if not inspect.ismodule(own := getattr(module, name)):
                yield name, own
            for member, value in inspect.getmembers(own) if inspect.isclass(own) else ():
                function = value.fget if isinstance(value, property) else value
                if member[0] != "_" and getattr(function, "__module__", "").startswith("cmf_core"):
                    yield f"{name}.{member}", value


PUBLIC = dict(public_objects())


def names_in(section):
    return [name for entry in section for name in entry.name.split(", ")]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_is_whole(name):
    own = PUBLIC[name]
    doc = NumpyDocString(inspect.cleandoc(own.__doc__ or ""))
    assert " ".join(doc["Summary"]).endswith(".")
    if isinstance(own, property):
        return
    assert any(line.startswith(">>> ") for line in doc["Examples"])
    if inspect.isclass(own) and issubclass(own, BaseException):
        return
    signature = inspect.signature(own)
    assert sorted(names_in(doc["Parameters"])) == sorted(signature.parameters.keys() - {"self"})
    assert all(entry.type and entry.desc for entry in doc["Parameters"] + doc["Returns"] + doc["Attributes"])
    if inspect.isclass(own):
        assert doc["Attributes"]
        assert all(isinstance(getattr(own, attribute), property) for attribute in names_in(doc["Attributes"]))
    else:
        assert bool(doc["Returns"]) == (signature.return_annotation is not None)


def test_the_search_finds_methods_and_properties():
    assert {"CMFRanker.recommend", "CMFRegressor.save", "CMF.labels_", "hosvd", "fit", "load"} <= PUBLIC.keys()
    assert len(PUBLIC) > len(cmf_core.__all__)
