"""What the analysis refuses, and that what it accepts never splits on the model."""

from contextlib import suppress

import pytest

import codegen
from codegen.analysis import uniformity
from tests.controllers.programs import RETRY, TRY, program
from tests.oracle.sampling import assert_reached, sample
from tests.support.harness import diagnose
from tests.support.rig import failure, load, notes, quietly

REFUSED = {
    "an attempt": TRY + "if uniform(ok): pass",
    "an attempt at a task": "t = send.start(data, token=True)\nuniform(t.try_wait(ticks=0))",
    "an id": "uniform(me == 1)",
    "through data": TRY + "x = ok + n\ny = x * 2\nuniform(y > 3)",
    "through control": TRY + "x = 1\nif ok: x = 2\nuniform(x == 2)",
    "around a loop": "x = y = 0\nfor i in range(n):\n    y, x = x, me\nuniform(y == 0)",
    "out of a retry loop": "gate.arrive()\n" + RETRY + "uniform(count == 0)",
    "out of a counted loop": "x = 0\nfor i in range(me): x = i\nuniform(x == 0)",
    "in other iterations": "for i in range(n):\n    if i >= me: uniform(i == 0)",
    "a broadcast from anyone": "uniform(broadcast(me, source=me) == 0)",
    "an arrival": TRY + "if ok: other.arrive()",
    "a wait": "gate.arrive()\nif me == 0: gate.wait(0)",
    "a wait after another barrier's attempt": TRY + "other.arrive()\nif ok: other.wait(0)",
    "a wait that only some retry": TRY + "if me == 0 and not ok: gate.wait(0)",
    "a wait on the wrong side": TRY + "if ok: gate.wait(0)",
    "a wait for another phase": TRY + "vote_all(ok)\ngate.arrive()\nif not ok: gate.wait(1)",
    "a vote": "for i in range(me): vote_any(n > 0)",
    "a broadcast": TRY + "while not ok:\n    ok = gate.try_wait(0, ticks=5)\n    broadcast(n)",
    "after a return": TRY + "if not ok: return\nother.arrive()",
}
ACCEPTED = {
    "a vote": TRY + "if uniform(vote_all(ok)): out[0] = 1\nuniform(vote_any(ok))",
    "a broadcast": "for i in range(broadcast(me + 1, source=2)):\n    uniform(vote_any(me == i))",
    "an argument": "if me == 1: uniform(n > 2)\nfor i in range(n):\n    if i > me: uniform(n > 2)",
    "a plain retry": "gate.arrive()\n" + RETRY + "other.arrive()\nother.wait(0)",
    "a counter inside its loop": "for i in range(me + n): uniform(i == 1)",
    "an attempt, and then a wait": TRY + "if not ok: gate.wait(0)",
    "a few attempts, and then a wait": TRY
    + "for i in range(n):\n    ok = ok or gate.try_wait(0, ticks=5)\nif ok: return\ngate.wait(0)",
    "a helper that returns from its loop": "def tries(k=0):\n    while True:\n"
    "        if gate.try_wait(0, ticks=5): return k\n        k += 1\n"
    "gate.arrive()\nout[0] = tries()",
    "a retry by vote": "gate.arrive()\nwhile uniform(not vote_all(gate.try_wait(0, ticks=9))): 0",
    "giving up together": TRY + "if not vote_all(ok): return\nother.arrive()\nother.wait(0)",
    "a retry with a break": "gate.arrive()\nwhile True:\n    if gate.try_wait(0, ticks=5): break",
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    text = program(REFUSED[name])
    errors = diagnose(text, backend="firmware")
    assert [(e.code, e.line) for e in errors] == [("divergent-branch", text.count("\n") + 1)]
    assert "vote" in errors[0].help or "move it" in errors[0].help


@pytest.mark.parametrize("name", ACCEPTED)
def test_accepted_and_clean_for_every_timing(name, tmp_path):
    (tmp_path / "design.py").write_text(program(ACCEPTED[name]))
    (tmp_path / "design.mlir").write_text(codegen.to_mlir(tmp_path / "design.py"))
    for file in ("design.py", "design.mlir"):
        verdict = codegen.check(tmp_path / file, [range(2, 4)])
        assert not verdict.diagnostics, verdict


def test_the_notes_lead_from_the_source_to_the_branch():
    (error,) = diagnose(program(TRY + "x = 1\nif ok: x = 2\ny = x + n\nuniform(y > 3)"))
    assert [note.split(" ")[:3] for note in notes(error)] == [
        ["%ok", "comes", "from"],
        ["%x", "is", "chosen"],
        ["%y", "is", "computed"],
    ]


def test_the_model_reports_a_split_that_the_analysis_has_not_stopped(monkeypatch):
    monkeypatch.setattr(uniformity, "divergences", lambda sequence: [])
    error = failure("divergent-branch", load(program(REFUSED["an attempt"])).run, n=0)
    assert (
        error.line == 10 and "on controller" in error.message and "on controller" in notes(error)[0]
    )


class Generator:
    """Programs that end: every retry loop is bounded, and each arrival is waited for."""

    def __init__(self, rng):
        self.rng = rng

    def value(self):
        return self.rng.choice("n n n a a b b c me 1 2".split())

    def test(self):
        return f"{self.value()} {self.rng.choice(['<', '==', '>='])} {self.value()}"

    def block(self, depth):
        lines = [line for _ in range(self.rng.randint(1, 3)) for line in self.statement(depth)]
        return ["    " + line for line in lines]

    def statement(self, depth):
        rng, to = self.rng, self.rng.choice("abc")
        attempt = f"gate.try_wait(phase, ticks={rng.choice([0, 30, 300])})"
        end = ["gate.wait(phase)", "phase ^= 1"]
        match rng.randrange(12 if depth < 2 else 8):
            case 0:
                return [f"{to} = ({self.value()} + {self.value()}) % 4"]
            case 1:
                return [f"{to} = int(vote_{rng.choice(['all', 'any'])}({self.test()}))"]
            case 2:
                return [f"{to} = broadcast({self.value()} & 3, source=1)"]
            case 3:
                return ["gate.arrive()", f"{to} = int({attempt})", *end]
            case 4:
                loop = [f"while {to} < 3 and not {attempt}:", f"    {to} += 1"]
                return ["gate.arrive()", f"{to} = 0", *loop, *end]
            case 5 | 6 | 7:
                return [f"uniform({self.test()})"]
            case 8 | 9:
                return [
                    f"if {self.test()}:",
                    *self.block(depth + 1),
                    "else:",
                    *self.block(depth + 1),
                ]
        counter = [f"for i{depth} in range({self.value()} & 3):", f"    {to} = i{depth}"]
        return [*counter, *self.block(depth + 1)]


def goes_wrong(text):
    model = load(text)
    for seed in range(12):
        model.schedule, model.seed = ("eager", "random", "lazy")[seed % 3], seed
        try:
            assert not quietly(model.run, n=seed % 4).warnings
        except codegen.CodegenError as error:
            return error.diagnostics[0].code
        except AssertionError:
            return "a warning"
    return None


def check(rng, seen):
    """A refused program is tried again without each statement that is blamed."""
    generator = Generator(rng)
    body = ["a, b, c, phase = n, 0, 1, 0"]
    body += [line for _ in range(6) for line in generator.statement(0)]
    lines = program("\n".join(body), rng.choice([2, 3])).splitlines()
    if errors := diagnose("\n".join(lines), backend="firmware"):
        with pytest.MonkeyPatch.context() as patch, suppress(codegen.CodegenError):
            patch.setattr(uniformity, "divergences", lambda sequence: [])
            seen[f"refused, and gives {goes_wrong(chr(10).join(lines))}"] += 1
    while errors:
        assert {error.code for error in errors} == {"divergent-branch"}, errors
        for error in errors:
            line = lines[error.line - 1]
            indent = line[: len(line) - len(line.lstrip())]
            lines[error.line - 1] = indent + "pass"
            if "arrive" in line:  # Its attempts and its wait go with it.
                end = lines.index(indent + "phase ^= 1", error.line) + 1
                lines[error.line : end] = [indent + "pass"] * (end - error.line)
        errors = diagnose("\n".join(lines), backend="firmware")
    text = "\n".join(lines)
    assert goes_wrong(text) is None, text
    seen["accepted"] += 1
    seen["with a declaration"] += "uniform(" in text


def test_no_accepted_program_splits():
    seen = sample(check, 25)
    assert_reached(seen, ["with a declaration", "refused, and gives divergent-branch"])
