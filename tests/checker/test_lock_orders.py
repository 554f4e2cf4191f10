"""The search of open orders against all interleavings, for programs that only use locks."""

import random
import sys
import tempfile
from collections import Counter

import pytest

import codegen
from tests.checker.rival_designs import expect, give, receive, take
from tests.oracle.sampling import assert_reached, sample
from tests.support.designs import wait
from tests.support.harness import saved
from tests.support.pipelines import whole

pytestmark = pytest.mark.model

LOCKS, DONE = 3, 3
TILES = "0, 2", "0, 3", "1, 2"


def generate(rng):
    """Gives first values, and programs whose last is the sequence. They fit one random order."""
    first = [rng.choice([0, 0, 1, 1, 2, 62]) for _ in range(LOCKS)]
    values, programs = list(first), [[] for _ in range(len(TILES) + 1)]
    acts = rng.choice([["take", "give"], ["take", "give", "give", "test", "drop", "set", "hold"]])
    for _ in range(rng.randint(2, 14)):
        k, act, count = rng.randrange(LOCKS), rng.choice(acts), rng.choice([1, 1, 2])
        own = programs[-1] if act == "set" else rng.choice(programs[:-1])
        if act == "test" and rng.random() < 0.3:
            own = programs[-1]
        if act == "hold" and values[k]:
            own += [("take", k, 1), ("give", k, 1)]
        elif act in ("test", "set"):
            values[k] = values[k] if act == "test" else count - 1
            own.append((act, k, values[k]))
        elif 0 <= (value := values[k] + (count if act == "give" else -count)) < 64:
            values[k] = value
            own.append((act, k, count))
    awaited = rng.sample(programs[:-1], rng.randint(1, len(TILES)))
    for own in awaited:
        own.insert(rng.randint(len(own) // 2, len(own)), ("give", DONE, 1))
    programs[-1].insert(rng.choice([0, 99, 99]), ("take", DONE, len(awaited)))
    return (*first, 0), programs


def faults_of(first, programs):
    faults, start = set(), ((0,) * len(programs), first)
    seen, todo = {start}, [start]
    while todo:
        places, values = todo.pop()
        is_stuck = places[-1] < len(programs[-1])
        for who, place in enumerate(places):
            for act, k, count in programs[who][place : place + 1]:
                if (act == "take" and values[k] < count) or (act == "test" and values[k] != count):
                    continue
                is_stuck = False
                value = values[k] + (count if act == "give" else -count)
                value = count if act in ("test", "set") else value
                state = (
                    (*places[:who], place + 1, *places[who + 1 :]),
                    (*values[:k], value, *values[k + 1 :]),
                )
                if not 0 <= value < 64:
                    faults.add("lock-range")
                elif state not in seen:
                    seen.add(state)
                    todo.append(state)
        faults |= {"deadlock"} if is_stuck else set()
    return faults


def text_of(first, programs):
    spellings = {"take": take, "give": give, "test": expect, "drop": lambda k, n: give(k, -n)}
    declared = "".join(f"%t{k} = aie.tile({place})\n" for k, place in enumerate(TILES))
    for k, value in enumerate((*first, 0)):
        declared += f"%l{k} = aie.lock(%t0, {k}) {{init = {value}}}\n"
    for k, program in enumerate(programs[:-1]):
        body = "".join(spellings[act](f"l{lock}", count) for act, lock, count in program)
        declared += f"aie.core(%t{k}) {{ {body} aie.end }}\n"
    body = ""
    for act, k, count in programs[-1]:
        if act == "set":
            body += f"aiex.set_lock(%l{k}, {count})\n"
        elif act == "test":
            address = f"address = {0x21F000 + 16 * k} : ui32"
            body += f"aiex.npu.maskpoll {{{address}, value = {count} : ui32, mask = 63 : ui32}}\n"
        else:
            body += receive("o", "0S2MM0", 8) + wait("o")
            declared += f"""%words = aie.buffer(%t0) : memref<8xi32> = dense<7>
            aie.flow(%t0, DMA : 0, %shim0, DMA : 0)
            aie.mem(%t0) {{ aie.dma(MM2S, 0) [{{ {take(f"l{DONE}", count)}
              aie.dma_bd(%words : memref<8xi32>) {give(f"l{DONE + 1}")} }}] aie.end }}"""
    return whole(declared, body)


def compare(rng, seen):
    design = generate(rng)
    faults = faults_of(*design)
    with tempfile.TemporaryDirectory() as folder:
        verdict = codegen.check(saved(text_of(*design), folder), dispatches=1)
    assert verdict.verdict == ("fault" if faults else "safe"), f"{faults}\n{design}\n{verdict}"
    seen.update(faults or ["safe"])


def test_the_verdict_is_that_of_all_interleavings():
    assert_reached(sample(compare, 60), ["safe", "deadlock", "lock-range"])


if __name__ == "__main__":
    counts = Counter()
    for seed in range(int(sys.argv[1])):
        compare(random.Random(seed), counts)
    print(counts)
