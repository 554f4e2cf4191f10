"""`check` against many runs of the model, which know nothing of what must precede what."""

import random
import tempfile
from collections import Counter

import numpy as np

import codegen
from tests.oracle.sampling import assert_reached, sample
from tests.support import pipelines, two_cores
from tests.support.harness import saved
from tests.support.rig import quietly

TIMINGS = [("eager", 0), ("lazy", 0), *(("random", seed) for seed in range(30))]
DISPATCHES = 3
NOISE = np.random.default_rng(0).integers(0, 1 << 20, (3, pipelines.WORDS), np.int32)


def goes_wrong(source):
    """Under some schedule it hangs or warns, or some dispatch gives other data than another."""
    results = set()
    try:
        stream, model = quietly(codegen.build_txn, source, safe_reuse=False), codegen.Model(source)
        for model.schedule, model.seed in TIMINGS:
            model.reset()
            for _ in range(DISPATCHES):
                hosts = NOISE.copy()
                if quietly(model.run_stream, stream, *hosts).warnings:
                    return True
                results.add(hosts.tobytes())
    except codegen.CodegenError:
        return True
    return len(results) > 1


def compare(correct, mutants, seen):
    with tempfile.TemporaryDirectory() as folder:
        source = saved(correct, folder)
        verdict = codegen.check(source, safe_reuse=False)
        assert verdict.ok and not verdict.diagnostics and not goes_wrong(source), verdict
        seen["correct"] += 1
        for name, text in mutants.items():
            verdict = codegen.check(saved(text, folder), safe_reuse=False)
            is_wrong = goes_wrong(source)
            assert not (is_wrong and verdict.ok), name
            seen[f"{'goes wrong' if is_wrong else 'passes'}, {verdict.verdict}"] += 1
            seen.update({item.code for item in verdict.diagnostics})
            seen[name] += is_wrong


def check_sequences(rng, seen):
    design, mutants = pipelines.generate(rng), {}
    for mutate in pipelines.MUTATIONS:
        ops = list(design.ops)
        mutate(rng, ops)
        mutants[mutate.__name__] = design._replace(ops=ops).text()
    compare(design.text(), mutants, seen)


def check_cores(rng, seen):
    design = two_cores.generate(rng)
    mutants = {mutate.__name__: mutate(rng, design).text() for mutate in two_cores.MUTATIONS}
    compare(design.text(), mutants, seen)


def test_no_mutant_of_a_sequence_that_goes_wrong_is_safe():
    codes = ["live-descriptor", "deadlock", "leftover-token", "unfinished-output", "data-race"]
    assert_reached(sample(check_sequences, 20), ["goes wrong, fault", "passes, safe", *codes])


def test_no_mutant_of_cores_depths_or_parameters_that_goes_wrong_is_safe():
    names = [mutate.__name__ for mutate in two_cores.MUTATIONS]
    assert_reached(sample(check_cores, 10), ["passes, safe", "deadlock", "data-race", *names])


if __name__ == "__main__":  # The figures of docs/performance.md.
    for check in check_sequences, check_cores:
        counts = Counter()
        for seed in range(100):
            check(random.Random(seed), counts)
        print(check.__name__, *(f"{k}: {n:,}" for k, n in sorted(counts.items())), sep="\n  ")
