"""Replayed steps learn what plain steps learn: on a stand-in, and on CUDA where there is one."""

import dataclasses
import warnings

import pytest
import torch
from every_method import TRAINED, brief
from simulated_graphs import Cuda, Graph
from support import QUERIES, close, fitted, model_of, spy
from sweeps import sweep

from shotfit import ShotfitWarning
from shotfit.backbones.tower import Tower
from shotfit.methods import CoOp, LoRA, MaPLe
from shotfit.methods.coop import CoOpModel
from shotfit.training import graphs

STEPS = graphs.WARM_UP_STEPS + 3
METHOD = CoOp(epochs=2, batch_size=4)  # of 12 images, so each batch differs
STEADY = [name for name in TRAINED if name != "proda"]  # whose contexts take turns


@pytest.fixture
def cuda(monkeypatch):
    return Cuda().install(monkeypatch)


@pytest.fixture
def both_ways(monkeypatch):
    """Fits without graphs and with them, and gives both and the reasons given for using none."""

    def both_ways(method, backbone, **settings):
        with warnings.catch_warnings(record=True) as noted, monkeypatch.context() as environment:
            warnings.simplefilter("always", ShotfitWarning)
            environment.delenv(graphs.SWITCH, raising=False)
            plain = fitted(method, backbone, **settings)
            environment.setenv(graphs.SWITCH, "1")
            replayed = fitted(method, backbone, **settings)
        return plain, replayed, [str(w.message) for w in noted if "CUDA" in str(w.message)]

    return both_ways


def assert_same(plain, replayed):
    ours, theirs = (model_of(classifier).state_dict() for classifier in (replayed, plain))
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)


def in_small_batches(method):
    return brief(dataclasses.replace(method, epochs=2, batch_size=4))


def test_the_stand_in_computes_only_when_replayed_and_only_on_the_same_memory():
    cuda, graph, x, total = Cuda(), Graph(), torch.ones(2), torch.zeros(2)
    with cuda.stream(stream := type(cuda.default)()):
        pass
    with cuda.graph(graph, stream=stream, capture_error_mode="global"):
        doubled = 2 * x
        total += doubled
    assert doubled.isnan().all()
    assert total.tolist() == [0, 0]
    x.fill_(3)
    x.data = torch.zeros(2)
    graph.replay()
    graph.replay()
    assert (doubled.tolist(), total.tolist()) == ([6, 6], [12, 12])
    with pytest.raises(RuntimeError, match="capturing"), Graph():
        x.sum().item()


@pytest.mark.parametrize("name", sweep(STEADY, "coop", "cocoop", "promptsrc", "lora"))
def test_every_method_is_captured_and_learns_the_same(name, clip, cuda, both_ways):
    plain, replayed, reasons = both_ways(in_small_batches(TRAINED[name]), clip)
    assert reasons == []
    assert [graph.replays for graph in cuda.graphs] == [STEPS - graphs.WARM_UP_STEPS]
    assert_same(plain, replayed)


def test_steps_that_differ_are_never_captured(clip, cuda, both_ways):
    *_, reasons = both_ways(in_small_batches(TRAINED["proda"]), clip)
    assert reasons == ["proda is trained without CUDA graphs: its steps differ from each other."]
    assert cuda.graphs == []


@pytest.mark.parametrize("name", sweep(["coop", "promptsrc", "mmrl"], "promptsrc"))
def test_fresh_views_reach_the_graph(name, siglip, cuda, both_ways):
    method = dataclasses.replace(in_small_batches(TRAINED[name]), lr=0.05)
    plain, replayed, _ = both_ways(method, siglip, recipe="paper")
    assert cuda.graphs
    assert_same(plain, replayed)


def test_each_stage_has_a_graph_of_its_own(clip, cuda, both_ways):
    method = MaPLe(epochs=2, batch_size=4, warm_epochs=4, settle_epochs=5, coupling="image-to-text")
    plain, replayed, _ = both_ways(method, clip)
    assert [graph.replays for graph in cuda.graphs] == [1, 3, 2]
    assert_same(plain, replayed)


def test_it_is_off_unless_asked_for_and_on_other_devices(clip, cuda, monkeypatch):
    monkeypatch.delenv(graphs.SWITCH, raising=False)
    fitted(METHOD, clip)
    monkeypatch.setenv(graphs.SWITCH, "1")
    monkeypatch.setattr(graphs, "_DEVICE_TYPE", "cuda")
    fitted(METHOD, clip)
    assert cuda.graphs == []


def test_a_step_that_waits_is_never_captured(clip, cuda, both_ways, monkeypatch):
    loss = CoOpModel.loss
    monkeypatch.setattr(CoOpModel, "loss", lambda m, b: loss(m, b) * (1 + b.targets[0].item()))
    plain, replayed, reasons = both_ways(METHOD, clip)
    assert reasons == ["coop is trained without CUDA graphs: its step waits for the device."]
    assert (cuda.graphs, cuda.debug_mode) == ([], 0)
    assert_same(plain, replayed)


@pytest.mark.parametrize("error", [RuntimeError("not now"), torch.OutOfMemoryError()], ids=repr)
def test_a_failed_capture_loses_no_step(error, clip, cuda, both_ways, monkeypatch):
    call = Tower.__call__

    def failing(*arguments, **settings):
        if cuda.graphs and cuda.current is not cuda.default:
            raise error
        return call(*arguments, **settings)

    monkeypatch.setattr(Tower, "__call__", failing)
    plain, replayed, reasons = both_ways(METHOD, clip)
    assert len(reasons) == len(cuda.graphs) == 1
    assert model_of(replayed).backbone.budget.size == model_of(plain).backbone.budget.size
    assert_same(plain, replayed)


def test_another_authors_method_runs_its_python_at_every_step(clip, cuda, both_ways, monkeypatch):
    monkeypatch.setattr(CoOpModel, "__module__", "theirs")
    calls = spy(monkeypatch, CoOpModel, "loss")
    *_, (reason,) = both_ways(METHOD, clip)
    assert "own methods" in reason
    assert len(calls) == 2 * STEPS


NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@NEEDS_CUDA
@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("name", STEADY)
def test_real_graphs_learn_the_same(name, recipe, either, both_ways, monkeypatch):
    replays = spy(monkeypatch, torch.cuda.CUDAGraph, "replay")
    method = in_small_batches(TRAINED[name])
    plain, replayed, reasons = both_ways(method, either, recipe=recipe, device="cuda")
    assert reasons == []
    assert len(replays) == STEPS - graphs.WARM_UP_STEPS
    close(replayed.predict_proba(QUERIES), plain.predict_proba(QUERIES), 2e-3)


@NEEDS_CUDA
def test_real_chunks_keep_their_dropout_whether_or_not_torch_can_capture_them(
    siglip, both_ways, monkeypatch
):
    small = {"size": 1, "_least": 0}
    monkeypatch.setattr(
        "shotfit.backbones.hardware.Budget.__init__", lambda b, _: vars(b).update(small)
    )
    plain, replayed, _ = both_ways(LoRA(epochs=2, batch_size=4, lr=0.05), siglip, device="cuda")
    close(replayed.predict_proba(QUERIES), plain.predict_proba(QUERIES), 2e-3)
