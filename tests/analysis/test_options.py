"""The public calls name their options, and those that share options agree on them."""

import inspect

import pytest

import lulc_explorer as lx
from lulc_explorer.errors import SettingError
from lulc_explorer.store import sample_mask


def options(function):
    return {name: (each.kind, each.default) for name, each in inspect.signature(function).parameters.items()}


def test_calls_that_are_documented_together_take_the_same_options():
    assert options(lx.stream) == options(lx.inpaint) | {"preview": (inspect.Parameter.KEYWORD_ONLY, None)}
    layers = {
        name: options(lx.inpaint)[name]
        for name in ("elevation", "before", "covariates", "categorical", "lines")
    }
    assert options(lx.what_if) == options(lx.inpaint)
    assert layers.items() <= options(lx.evaluate).items()
    assert layers.items() <= options(lx.assess).items()
    assert options(lx.run_assessment) == options(lx.assess) | {
        "totals": (inspect.Parameter.KEYWORD_ONLY, True)
    }


def test_every_call_checks_its_device():
    cover, park = lx.open_sample("raleigh"), sample_mask("raleigh")
    for call in (
        lambda **device: lx.inpaint(cover, park, **device),
        lambda **device: next(lx.stream(cover, park, **device)),
        lambda **device: lx.what_if(cover, park, forbid="water", **device),
        lambda **device: lx.evaluate(cover, cases=2, **device),
        lambda **device: lx.assess(cover, [park], **device),
    ):
        with pytest.raises(SettingError, match="cuda:999 is not available"):
            call(device="cuda:999")
