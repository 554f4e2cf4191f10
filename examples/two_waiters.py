"""Two controllers wait at one barrier, for one phase, with one budget. Do they get one result?

No: the first to arrive runs out of time just before the second comes, and the second finds the
phase complete. So `if uniform(ok)` would be refused here. A vote makes the branch uniform.
"""

from codegen.lang import Buffer, Design, controller_id, i32, scope, uniform, vote_all

design = Design("xcve3858")
gate = design.barrier("gate")
notes = [design.memtile(k).buffer(f"notes{k}", i32, 2, address=0) for k in range(2)]
for k in range(2):
    design.connect(design.memtile(k).mm2s(0), design.shim(k).s2mm(0))


@design.sequence(controllers=2, columns_per_controller=1)
def two_waiters(results: Buffer[i32, 2, 2]) -> None:
    """Each controller reports its own result, and the side of the branch that it took."""
    gate.arrive()
    ok = gate.try_wait(0, ticks=100)
    notes[0][0] = ok  # Tiles are relative to the controller, so each writes to its own memtile.

    if uniform(vote_all(ok)):
        notes[0][1] = 1
    else:
        notes[0][1] = 0
        while not ok:  # Retrying until true needs no agreement.
            ok = gate.try_wait(0, ticks=100)

    with scope():
        design.shim(0).s2mm(0).start(results[controller_id()])
        design.memtile(0).mm2s(0).start(notes[0], token=False)
