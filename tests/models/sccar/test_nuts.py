from dataclasses import replace
from threading import Event

import numpy as np
import psutil
import pytest

from lulc_explorer.errors import ModelError, SettingError, TooLargeError
from lulc_explorer.models import load_model
from lulc_explorer.models.sccar import SCCAR, SCCARNuts, nuts

QUICK = SCCARNuts(chains=2, tune=200, draws=600)


@pytest.fixture
def tiny(problem):
    return problem([[0, 0, 0, 2, 2], [0, 0, 0, 2, 2], [0, 0, 1, 2, 2], [0, 1, 1, 2, 2]], np.s_[:2, [0, 4]])


def workers():
    return [child for child in psutil.Process().children() if nuts._WORKER in child.cmdline()]


def test_the_default_is_the_papers_protocol():
    assert vars(load_model("sccar-nuts")) == {"chains": 4, "tune": 2000, "draws": 2000, "target_accept": 0.9}


def test_nuts_and_the_fast_sampler_agree(tiny, drawn):
    tiny = replace(tiny, members=600)
    (slow, diagnostics), (quick, _) = drawn(QUICK, tiny), drawn(SCCAR(), tiny)
    assert slow.shape == (600, 4)
    assert diagnostics["sampler"] == "NUTS"
    assert diagnostics["draws"] == 1200
    assert diagnostics["r_hat"] < 1.05
    shares = np.eye(3)[slow].mean(axis=0), np.eye(3)[quick].mean(axis=0)
    assert np.abs(shares[0] - shares[1]).sum(axis=1).mean() / 2 < 0.06
    assert shares[0].argmax(axis=1).tolist() == [0, 2, 0, 2]


@pytest.mark.parametrize("interrupt", [False, True])
def test_cancel_or_an_interrupt_ends_the_process(tiny, interrupt):
    seen = []

    class OnceStarted(Event):
        def wait(self, timeout=None):
            seen.extend(workers())
            if interrupt:
                raise KeyboardInterrupt
            self.set()
            return True

    batches = SCCARNuts().sample(tiny, 0, 1.0, OnceStarted())
    if interrupt:
        with pytest.raises(KeyboardInterrupt):
            next(batches)
    else:
        assert list(batches) == []
    assert len(seen) == 1
    assert not seen[0].is_running()


def test_a_failed_process_gets_a_sentence(tiny, drawn, monkeypatch):
    monkeypatch.setattr(nuts, "_WORKER", "lulc_explorer.absent")
    with pytest.raises(ModelError, match=r"NUTS process failed .*No module named lulc_explorer\.absent"):
        drawn(QUICK, tiny)


def test_impossible_settings_are_refused(tiny, drawn):
    with pytest.raises(SettingError, match="1,201 members"):
        drawn(QUICK, replace(tiny, members=1201))
    with pytest.raises(TooLargeError, match="draws of NUTS would need"):
        drawn(SCCARNuts(draws=10**12), tiny)
    with pytest.raises(SettingError, match="not 90"):
        SCCARNuts(target_accept=90)
    with pytest.raises(SettingError, match="chains"):
        SCCARNuts(chains=1)
