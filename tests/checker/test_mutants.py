"""`check` against many runs of the model, which know nothing of what must precede what."""

import random
import tempfile
from collections import Counter

import numpy as np

import codegen
from tests.oracle.sampling import assert_reached, sample
from tests.support.harness import saved
from tests.support.pipelines import MUTATIONS, WORDS, generate
from tests.support.rig import quietly

TIMINGS = [("eager", 0), ("lazy", 0), *(("random", seed) for seed in range(30))]
NOISE = np.random.default_rng(0).integers(0, 1 << 20, (3, WORDS), np.int32)


def goes_wrong(source):
    """Under some schedule it hangs or warns, or it gives other data than under another."""
    results = set()
    try:
        stream, model = quietly(codegen.build_txn, source, safe_reuse=False), codegen.Model(source)
        for model.schedule, model.seed in TIMINGS:
            model.reset()
            hosts = NOISE.copy()
            if quietly(model.run_stream, stream, *hosts).warnings:
                return True
            results.add(hosts.tobytes())
    except codegen.CodegenError:
        return True
    return len(results) > 1


def check(rng, seen):
    design = generate(rng)
    with tempfile.TemporaryDirectory() as folder:
        source = saved(design.text(), folder)
        verdict = codegen.check(source, safe_reuse=False)
        assert not verdict.diagnostics and not goes_wrong(source), verdict
        seen["correct"] += 1
        for mutate in MUTATIONS:
            ops = list(design.ops)
            mutate(rng, ops)
            verdict = codegen.check(
                saved(design._replace(ops=ops).text(), folder), safe_reuse=False
            )
            is_wrong = goes_wrong(source)
            assert not (is_wrong and verdict.ok), mutate.__name__
            seen["wrong" if is_wrong else "harmless" if verdict.ok else "only reported"] += 1
            seen.update({item.code for item in verdict.diagnostics})
            if not is_wrong and not verdict.ok:
                seen["only reported, with a replay"] += any(d.replay for d in verdict.diagnostics)


def test_every_mutant_that_goes_wrong_is_reported_and_no_correct_design_is():
    codes = ["live-descriptor", "deadlock", "leftover-token", "unfinished-output", "data-race"]
    assert_reached(sample(check, 25), ["wrong", "harmless", *codes])


if __name__ == "__main__":  # The figures of docs/performance.md.
    counts = Counter()
    for seed in range(500):
        check(random.Random(seed), counts)
    print(*(f"{key}: {count:,}" for key, count in sorted(counts.items())), sep="\n")
