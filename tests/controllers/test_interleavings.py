"""Every interleaving of the accesses that the runtime's own barrier and vote code makes.

Writes to the guarded data stay in a buffer until the next fence, so a missing release shows.
"""

import ctypes
import shutil
from functools import cache
from typing import NamedTuple

import pytest

from tests.support.harness import CC, ROOT, run

READ, WRITE, FENCE, TEST, DONE = range(5)
ROWS = 6
WORDS = ctypes.c_uint32 * 3

# i begins a call, d writes data, a arrives, w waits, t tries once, r retries until true, v votes on
# the last result, and b broadcasts.
PROGRAMS = {
    "phases": "idawdawdaw",
    "retries": "idardar",
    "votes on an attempt": "idatvwatv",
    "broadcasts": "bbb",
    "two calls": "idatidaw",
}
FAULTS = {
    "a shared counter": (
        "npu_share(controller, barrier->row, barrier->first + barrier->arrivals);",
        "for (uint32_t k = 0, n = npu_shared_word(controller, barrier->row, 0) + 1;"
        " k < NPU_CONTROLLERS; k++) npu_port_write(controller, npu_shared(controller, barrier->row,"
        " k), n);",
        "phases",
        "lost phase",
    ),
    "no release": (
        "arrivals++;\n    npu_port_barrier(controller);",
        "arrivals++;",
        "phases",
        "lost phase",
    ),
    "equal counts": (
        "(int32_t)(barrier->arrivals - count) > lag) {\n"
        "                lag = (int32_t)(barrier->arrivals - count);",
        "barrier->arrivals != count) { lag = 1;",
        "phases",
        "deadlock",
    ),
    "one slot": ("slot = barrier.first & 1U", "slot = 0", "broadcasts", "split vote"),
}


class Own(NamedTuple):
    """One controller's part of a state."""

    at: int = 0
    answers: tuple = ()
    test_start: int = 0
    barrier: tuple = (0, 0, 0)
    result: int = 1
    written: int = 0
    visible: int = 0


class Found(Exception):
    pass


def build(folder, controllers, old="", new=""):
    shutil.copytree(ROOT / "runtime_c", folder / "c")
    text = (folder / "c/npu_sync.h").read_text()
    assert old in text
    (folder / "c/npu_sync.h").write_text(text.replace(old, new))
    flags = ["-O1", "-fPIC", "-shared", f"-DNPU_CONTROLLERS={controllers}U", f"-I{folder / 'c'}"]
    run(*CC, *flags, ROOT / "tests/controllers/one_access.c", "-o", folder / "one.so")
    advance = ctypes.CDLL(str(folder / "one.so")).advance

    @cache
    def next_access(id, barrier, what, given, answers):
        state, out = WORDS(*barrier), WORDS()
        given_answers = (ctypes.c_uint32 * len(answers))(*answers)
        advance(id, state, ord(what), given, given_answers, len(answers), out)
        return *out, tuple(state)

    return next_access


def given_result(what, given):
    return min(given) if what == "v" else given[1]


class Search:
    def __init__(self, next_access, program, controllers, first_count):
        self.next_access, self.program, self.count = next_access, program, controllers
        words = [first_count * (row in (0, 5)) for row in range(ROWS) for _ in range(controllers)]
        self.start = tuple(words), (Own(),) * controllers, ()

    def step(self, id, words, owns, votes):
        """One shared access of a controller, and all up to its next.

        `votes` has what each has given to each exchange.
        """
        own, has_accessed = owns[id], False
        while own.at < len(self.program):
            what = self.program[own.at]
            if what == "d":
                own = own._replace(at=own.at + 1, written=own.written + 1)
                continue
            given = {"v": own.result, "b": 10 * own.at + id}.get(what, (own.barrier[2] + 1) % 2)
            kind, address, value, barrier = self.next_access(
                id, own.barrier, what.replace("r", "t"), given, own.answers
            )
            if kind == DONE:
                self.judge(what, own, value, owns[:id] + owns[id + 1 :], votes)
                stays = what == "r" and not value
                own = Own(own.at + (not stays), (), 0, barrier, value * (what == "t"), *own[5:])
            elif kind == TEST:  # A test that has failed leaves no trace.
                kept = own.answers[: own.test_start - 1] if own.test_start else own.answers
                own = own._replace(answers=(*kept, 0), test_start=len(kept) + 1)
            elif kind == FENCE:
                own = own._replace(answers=(*own.answers, 0), visible=own.written)
            elif has_accessed:
                break
            else:
                has_accessed, index = True, address // 4
                if what in "vb" and not own.answers:
                    votes = tuple(sorted((*votes, (own.at, id, given))))
                own = own._replace(answers=(*own.answers, words[index] * (kind == READ)))
                words = (*words[:index], value, *words[index + 1 :]) if kind == WRITE else words
        owns = (*owns[:id], own, *owns[id + 1 :])
        return words, owns, tuple(vote for vote in votes if vote[0] >= min(o.at for o in owns))

    def judge(self, what, own, result, others, votes):
        given = [value for at, _, value in votes if at == own.at]
        if what in "wtr" and result and any(other.visible < own.written for other in others):
            raise Found("lost phase")
        if what in "vb" and (len(given) < self.count or result != given_result(what, given)):
            raise Found("split vote")

    def run(self):
        """Gives the number of states. A deadlock is one from which the end cannot be reached."""
        sources, pending, ends = {self.start: []}, [self.start], []
        while pending:
            state = pending.pop()
            moving = [id for id, own in enumerate(state[1]) if own.at < len(self.program)]
            ends += [] if moving else [state]
            for after in (self.step(id, *state) for id in moving):
                pending += [] if after in sources else [after]
                sources.setdefault(after, []).append(state)
        count = len(sources)
        while ends:
            ends += sources.pop(ends.pop(), ())
        if sources:
            raise Found("deadlock")
        return count


@pytest.mark.parametrize("controllers", [2, 3])
@pytest.mark.parametrize("program", PROGRAMS)
def test_no_lost_phase_deadlock_or_split_vote(controllers, program, tmp_path):
    just_before_the_wrap = (1 << 32) - 2
    search = Search(
        build(tmp_path, controllers), PROGRAMS[program], controllers, just_before_the_wrap
    )
    assert search.run() > 7**controllers


@pytest.mark.parametrize("controllers", [2, 3])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_barrier_is_found(controllers, fault, tmp_path):
    old, new, program, expected = FAULTS[fault]
    with pytest.raises(Found, match=expected):
        Search(build(tmp_path, controllers, old, new), PROGRAMS[program], controllers, 0).run()
