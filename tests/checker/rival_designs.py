"""Parts of small designs whose cores contend for locks."""

from tests.support.designs import start, wait
from tests.support.pipelines import transfer


def outcome(verdict):
    return verdict.verdict, *sorted({item.code for item in verdict.diagnostics})


def take(lock, count=1):
    return f"aie.use_lock(%{lock}, AcquireGreaterEqual, {count})\n"


def give(lock, count=1):
    return f"aie.use_lock(%{lock}, Release, {count})\n"


def expect(lock, value):
    return f"aie.use_lock(%{lock}, Acquire, {value})\n"


def times(count, body):
    return f"affine.for %i = 0 to {count} {{ {body} }}\n"


def receive(name, channel, length, offset=0):
    return transfer(name, channel, 1, offset, length, token=True) + start(name)


def column(k, above, below, *, init=(), units=1):
    """Two cores share the locks %xK, %yK and %zK. Each of `units` of %doneK sends 8 words."""
    values = dict(zip("xyz", init, strict=False))
    locks = "".join(f"%{n}{k} = aie.lock(%a{k}) {{init = {values.get(n, 0)}}}\n" for n in "xyz")
    shim = f"%shim{k} = aie.tile({k}, 0)" if k > 1 else ""
    return f"""{shim} %a{k} = aie.tile({k}, 2) %b{k} = aie.tile({k}, 3) {locks}
    %done{k} = aie.lock(%a{k}) %spent{k} = aie.lock(%a{k})
    %words{k} = aie.buffer(%a{k}) : memref<8xi32> = dense<7>
    aie.flow(%a{k}, DMA : 0, %shim{k}, DMA : 0)
    aie.mem(%a{k}) {{ aie.dma(MM2S, 0) [{{ {take(f"done{k}", units)}
      aie.dma_bd(%words{k} : memref<8xi32>) {give(f"spent{k}")} }}] aie.end }}
    aie.core(%a{k}) {{ {above} aie.end }} aie.core(%b{k}) {{ {below} aie.end }}\n"""


AWAIT = receive("o", "0S2MM0", 8) + wait("o")
