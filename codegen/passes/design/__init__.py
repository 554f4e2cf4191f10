"""The passes over a design's declarations, in their order.

Each fills in something that the file leaves open, and changes nothing when it is run again. A
pass that every command runs must defer its errors (see `ir.deferred`), since a stream may not
depend on them. A pass for the model may raise, and marks its choices as guesses.
"""

from __future__ import annotations

from codegen.ir.declarations import Declarations
from codegen.passes.design.addresses import guess_addresses
from codegen.passes.design.channels import assign_channels
from codegen.passes.design.control_flows import find_control_flows
from codegen.passes.design.controller_ids import assign_controller_ids
from codegen.passes.design.lock_ids import guess_lock_ids
from codegen.passes.design.routes import find_routes
from codegen.passes.design.static_ids import assign_static_ids
from codegen.passes.design.trace_channels import find_trace_channels

ALWAYS, FOR_MODEL = "always", "for the model"


# These three are imported late, since few commands need them.


def _place_tiles(declarations: Declarations) -> None:
    from codegen.passes.design.place_tiles import place_tiles

    place_tiles(declarations)


def _lower_fifos(declarations: Declarations) -> None:
    from codegen.passes.design.lower_fifos import lower_fifos

    lower_fifos(declarations)


def _add_routed_flows(declarations: Declarations) -> None:
    from codegen.passes.design.routed_flows import add_routed_flows

    add_routed_flows(declarations)


DESIGN_PASSES = (
    (_place_tiles, FOR_MODEL),
    (assign_controller_ids, ALWAYS),
    (assign_channels, ALWAYS),
    (find_routes, ALWAYS),
    (_lower_fifos, FOR_MODEL),
    (assign_static_ids, ALWAYS),
    (find_trace_channels, ALWAYS),
    (find_control_flows, ALWAYS),
    (_add_routed_flows, FOR_MODEL),
    (guess_addresses, FOR_MODEL),
    (guess_lock_ids, FOR_MODEL),
)


def run_design_passes(declarations: Declarations, for_model: bool = False) -> None:
    for run, when in DESIGN_PASSES:
        if for_model or when == ALWAYS:
            run(declarations)
