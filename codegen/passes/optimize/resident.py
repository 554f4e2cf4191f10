"""Chooses descriptor ids so that those which are wanted again stay in their registers.

`shared_tasks` does the rewriting. This module finds how many ids of each pool it may keep: as many
as leave a proven id for every other task. So the stream never waits for a descriptor on account of
it, and cannot hang where the plain one does not.
"""

from __future__ import annotations

from functools import partial

from codegen.diag import Report
from codegen.ir import sequence as ir
from codegen.passes.optimize.carried_tasks import without_carried_tasks
from codegen.passes.optimize.pools import crowded_pools, open_pools, short_of_spares, unpinned
from codegen.passes.optimize.shared_tasks import Sharing
from codegen.passes.sequence.allocate import allocate_bds
from codegen.passes.sequence.reuse_policy import ReusePolicy
from codegen.passes.sequence.spare_ids import with_spare_ids


def allocate_resident(sequence: ir.Sequence, report: Report, policy: ReusePolicy) -> ir.Sequence:
    """Needs and leaves what `allocate_bds` does, and gives the same diagnostics."""
    failures, allocate = report.failures, partial(allocate_bds, policy=policy)
    plain = with_spare_ids(sequence, report, allocate)
    if report.failures > failures or sequence.design.has_control_flows is not False:
        return plain
    if not policy.is_safe:
        report.savings.obstacle("descriptors keep their ids, since reuse is trusted", sequence.loc)
        return plain
    budgets = {pool: len(pool.ids) - 1 for pool in open_pools(sequence, plain, report)}
    while budgets:
        sharing = Sharing(without_carried_tasks(unpinned(sequence, budgets), budgets), budgets)
        if budgets.keys() - sharing.kept.keys():  # The other pools stay as they are.
            sharing.tell_obstacles(report.savings, budgets.keys() - sharing.kept.keys())
            budgets = {pool: budgets[pool] for pool in sharing.kept}
            continue
        shared, trial = sharing.result(), Report()
        placed = with_spare_ids(shared, trial, allocate)
        crowded = set(budgets) if trial.failures else crowded_pools(shared, placed, policy)
        short = short_of_spares(plain, placed)
        crowded |= short if short.issubset(budgets) else budgets.keys()
        if crowded.isdisjoint(budgets):
            sharing.tell_obstacles(report.savings, budgets)
            sharing.tell_savings(report.savings)
            return placed
        for pool in crowded.intersection(budgets):
            budgets[pool] = sharing.kept[pool] * 2 // 3
            if not budgets[pool]:
                del budgets[pool]
                why = "descriptors are written again, since other tasks may need all ids"
                report.savings.obstacle(why, sequence.loc)
    return plain
