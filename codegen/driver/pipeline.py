"""Compiles a file to control programs. This module alone knows the order of the passes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from importlib import import_module
from operator import truediv
from typing import TYPE_CHECKING, Any, NamedTuple

from codegen.analysis.backends import check_controllers, for_stream
from codegen.devices.txn import Loader
from codegen.diag import Code, CodegenError, Report, error_at
from codegen.driver.inputs import exclusive_use
from codegen.driver.options import Options
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.module import Module, SequenceDecl
from codegen.ir.ops import kinds_in
from codegen.ir.verify import verify
from codegen.passes.control.boundaries import with_probes, without_boundaries
from codegen.passes.control.dce import dce
from codegen.passes.control.hoist import hoist
from codegen.passes.control.lower_to_mmio import lower_to_mmio
from codegen.passes.control.stamps import confine
from codegen.passes.lower import lower
from codegen.passes.sequence.allocate import allocate_bds
from codegen.passes.sequence.dimensions import reduce_dimensions
from codegen.passes.sequence.exact_polls import make_polls_exact
from codegen.passes.sequence.long_loops import fold_loops
from codegen.passes.sequence.queue_guard import guard_queues
from codegen.passes.sequence.repeats import split_repeats
from codegen.passes.sequence.reuse_policy import ReusePolicy
from codegen.passes.sequence.spare_ids import with_spare_ids
from codegen.passes.sequence.split import split

if TYPE_CHECKING:
    from codegen.driver.guesses import Guesses

Observer = Callable[[str, ir.Sequence | c.Program], None]
"""It sees the IR after each of `options.STAGES`."""

_VERIFIED_OPS = 5000
"""Longer sequences go through the same code, and checking them would double the time."""


class Pass(NamedTuple):
    name: str
    run: Callable[[Any, Options, Report], ir.Sequence | c.Program]
    leaves: object
    """Only ops of this union may be left after it."""
    stage: str = ""
    """`--print-ir` shows its result under this name."""
    needs_no_errors: bool = False
    """The passes before this one go on after an error, to report others too."""
    for_firmware: bool = False


def _drop_boundaries(sequence: ir.Sequence, options: Options, _: Report) -> ir.Sequence:
    is_profiled = options.profile is not None or options.marks_layers
    return sequence if is_profiled else without_boundaries(sequence)


def _fold_transfers(sequence: ir.Sequence, options: Options, report: Report) -> ir.Sequence:
    if not options.optimize:
        return sequence
    from codegen.passes.optimize.folding import fold_transfers

    policy = ReusePolicy(options.safe_reuse, options.queue_guard, False)
    return fold_transfers(sequence, report, policy, options.loose_types)


def _allocate(sequence: ir.Sequence, options: Options, report: Report) -> ir.Sequence:
    warns = options.warn_unsafe_reuse and not options.safe_reuse
    policy = ReusePolicy(options.safe_reuse, options.queue_guard, warns)
    if options.optimize:
        from codegen.passes.optimize.resident import allocate_resident

        return allocate_resident(sequence, report, policy)
    return with_spare_ids(sequence, report, partial(allocate_bds, policy=policy))


def _optimizing(module: str, function: str, leaves: object) -> Pass:
    """A pass of `passes.optimize`, which is imported and run only under `--optimize`."""

    def run(unit: Any, options: Options, report: Report) -> Any:
        if not options.optimize:
            return unit
        return getattr(import_module(f"codegen.passes.optimize.{module}"), function)(unit, report)

    return Pass(function.replace("_", "-"), run, leaves, needs_no_errors=leaves is c.Statement)


def _check_ranges(program: c.Program, _: Options, report: Report) -> c.Program:
    if not program.has_user_ranges:
        return program
    from codegen.passes.control.sure_failures import refuse_sure_failures

    return refuse_sure_failures(program, report)


def _check_loader(program: c.Program, options: Options, report: Report) -> c.Program:
    if options.loader not in ("elf", "table"):
        return program
    from codegen.passes.control.elf import check_patches

    return check_patches(program, report, options.loader == "table")


# fmt: off
PASSES = (
    Pass("read", lambda s, o, r: s, ir.SourceOp, "read"),
    Pass("drop-boundaries", _drop_boundaries, ir.SourceOp),
    Pass("fold", lambda s, o, r: fold_loops(s, r, o.safe_reuse), ir.FoldedOp),
    Pass("check-controllers", lambda s, o, r: check_controllers(s), ir.FoldedOp, "fold"),
    Pass("reduce-dimensions", lambda s, o, r: reduce_dimensions(s), ir.FoldedOp),
    Pass("split-patterns", lambda s, o, r: split(s, r, o.loose_types), ir.FoldedOp),
    Pass("split-repeats", lambda s, o, r: split_repeats(s, r), ir.FoldedOp),
    Pass("fold-transfers", _fold_transfers, ir.FoldedOp, "split"),
    Pass("allocate-bds", _allocate, ir.PlacedOp, "ids"),
    Pass("exact-polls", lambda s, o, r: make_polls_exact(s), ir.PlacedOp),
    Pass("guard-queues", lambda s, o, r: guard_queues(s, r, o.queue_guard), ir.GuardedOp, "guard"),
    Pass("lower", lambda s, o, r: lower(s, r, o.loose_types), c.Statement, "lower"),
    Pass("check-ranges", _check_ranges, c.Statement, needs_no_errors=True),
    Pass("check-loader", _check_loader, c.Statement, needs_no_errors=True),
    _optimizing("unchanged_descriptors", "drop_unchanged_descriptors", c.Statement),
    _optimizing("controller_ids", "set_controller_ids_once", c.Statement),
    _optimizing("wide_waits", "join_waits", c.Statement),
    Pass("dce", lambda p, o, r: dce(p), c.Statement, needs_no_errors=True),
    Pass("hoist", lambda p, o, r: hoist(p), c.Statement, "optimize"),
    Pass("confine-to-stamp", lambda p, o, r: confine(p, r), c.Statement, for_firmware=True),
    Pass("lower-to-mmio", lambda p, o, r: lower_to_mmio(p, r), c.MmioStatement, for_firmware=True),
    Pass("dce", lambda p, o, r: dce(p), c.MmioStatement, needs_no_errors=True, for_firmware=True),
    Pass("hoist", lambda p, o, r: hoist(p), c.MmioStatement, for_firmware=True),
)
# fmt: on


def compile_entries(
    module: Module,
    entries: list[SequenceDecl],
    options: Options,
    report: Report,
    observer: Observer | None = None,
    guesses: Guesses | None = None,
) -> list[c.Program]:
    """Raises `CodegenError` with the errors of all the sequences. A model passes its `guesses`."""
    programs, counts = [], Counter(entry.device for entry in module.entries)
    for entry in entries:
        try:
            with exclusive_use(module):
                sequence = entry.read()
                if counts[entry.device] > 1:
                    sequence = sequence.with_siblings()
                program = _run(sequence, False, options, report, observer)
                if options.optimize:
                    from codegen.driver.needless_polls import drop_needless_polls

                    program = drop_needless_polls(program, module, entry, guesses, report)
                programs.append(program)
        except CodegenError as error:
            report.add(error.diagnostics)
    report.raise_errors()
    if options.profile is not None:
        from codegen.profile.plan.instrument import probes_for

        probes = probes_for(programs, module.images, options.profile, report)
    elif options.marks_layers:
        probes = [
            c.Probes([[]] * p.group.controllers, [[]] * p.group.controllers) for p in programs
        ]
    else:
        return programs
    return [with_probes(*pair, report) for pair in zip(programs, probes, strict=True)]


def for_builder(program: c.Program, loader: Loader) -> c.Program:
    """The same program as `NAME_txn` carries it out, with the parameters that the loader needs."""
    if loader != "direct":
        return for_stream(program)
    from codegen.passes.control.direct import taking_addresses

    return taking_addresses(for_stream(program))


def for_firmware(program: c.Program, report: Report) -> c.Program:
    """The same program for a controller that drives the registers itself."""
    try:
        return _run(program, True, Options(), report)
    finally:
        report.raise_errors()


def _run(
    unit: ir.Sequence | c.Program,
    for_firmware: bool,
    options: Options,
    report: Report,
    observer: Observer | None = None,
) -> c.Program:
    """After an error in the report, it raises one that has no diagnostics of its own."""
    failures, allowed = report.failures, None
    for done, step in enumerate(step for step in PASSES if step.for_firmware == for_firmware):
        if step.needs_no_errors and report.failures > failures:
            raise CodegenError(())
        report.activity = f"compiling @{unit.name}", partial(truediv, done, len(PASSES))
        before, unit = unit, step.run(unit, options, report)
        if report.failures > failures:
            continue
        size = len(unit.body.ops if isinstance(unit, ir.Sequence) else unit.body)
        if size <= _VERIFIED_OPS and not (unit is before and step.leaves is allowed):
            allowed = step.leaves
            if fault := verify(unit, kinds_in(allowed)):
                raise error_at(Code.INTERNAL, unit.loc, f"after the pass '{step.name}', {fault}")
        if observer and step.stage:
            observer(step.stage, unit)
    assert isinstance(unit, c.Program)
    return unit
