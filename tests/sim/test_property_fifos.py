"""Random graphs of fifos move the data, and hang, as a few queues in Python do."""

import numpy as np
import pytest

import codegen
from tests.oracle.fifo_queues import outcome
from tests.oracle.fifo_texts import as_mlir, as_python
from tests.oracle.random_fifos import random_graph
from tests.support.rig import quietly

SEEDS = range(40)


def input_of(graph):
    return np.random.default_rng(0).integers(1 << 16, size=graph.words_in, dtype=np.int32)


def on_the_model(path, graph, schedule):
    """Gives None for a hang."""
    model, result = codegen.Model(path, schedule=schedule), np.zeros(graph.words_out, np.int32)
    try:
        quietly(model.run_stream, quietly(codegen.build_txn, path), input_of(graph), result)
    except codegen.CodegenError as error:
        assert "error[deadlock]" in str(error)
        return None
    return result.tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_graph_does_what_queues_do_in_mlir_in_python_and_as_printed(seed, tmp_path):
    graph = random_graph(seed)
    expected = outcome(graph, input_of(graph).tolist())
    mlir, python, printed = (tmp_path / name for name in ("a.mlir", "a.py", "printed.mlir"))
    mlir.write_text(as_mlir(graph))
    python.write_text(as_python(graph))
    printed.write_text(quietly(codegen.to_mlir, python))
    schedules = ["eager", "lazy", "random"] * 2
    for path, schedule in zip((mlir, python, printed), schedules[seed % 3 :], strict=False):
        assert on_the_model(path, graph, schedule) == expected, path


def test_the_graphs_have_every_feature_and_hang_at_the_margin():
    graphs = [random_graph(seed) for seed in SEEDS]
    fifos = [fifo for graph in graphs for fifo in graph.fifos]
    for key in ("via_dma", "initial", "to_stream", "from_stream", "pad", "consumer_size", "packet"):
        assert any(getattr(fifo, key) for fifo in fifos), key
    assert any(fifo.repeat > 1 for fifo in fifos) and any(fifo.consumers[1:] for fifo in fifos)
    assert any(fifo.single_depth > min(fifo.depths) for fifo in fifos)
    assert any(graph.shares_memory(fifo) for graph in graphs for fifo in graph.fifos)
    hanging = [graph for graph in graphs if outcome(graph, [0] * graph.words_in) is None]
    assert len(graphs) // 8 <= len(hanging) <= len(graphs) // 2
    for graph in hanging:
        for fifo in graph.fifos:
            fifo.depths = [depth + 1 for depth in fifo.depths]
    assert any(outcome(graph, [0] * graph.words_in) for graph in hanging)
