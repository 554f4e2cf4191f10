"""Small designs around the body of one core."""

KIND, SHARED = "memref<16xi32>", "memref<256xi32>"


TAKE = "aie.use_lock(%a_full, AcquireGreaterEqual, 1)\n"


DROP = "aie.use_lock(%a_free, Release, 1)\n"


FILL = f"""aie.use_lock(%b_free, AcquireGreaterEqual, 1)
  linalg.fill ins(%one : i32) outs(%b : {KIND}) aie.use_lock(%b_full, Release, 1)\n"""


def design(cores, inputs=2, outputs=2, first="", declarations="", order="out in wait"):
    """The sequence sends so many objects to %a, and receives so many from %b."""
    steps = {
        "out": f"""aiex.npu.dma_memcpy_nd(%y[0,0,0,0][1,1,1,{16 * outputs}][0,0,0,1])
            {{id = 0, metadata = @out}} : {SHARED}\n""",
        "in": f"""aiex.npu.dma_memcpy_nd(%x[0,0,0,0][1,1,1,{16 * inputs}][0,0,0,1])
            {{id = 1, metadata = @in}} : {SHARED}\n""",
        "wait": "aiex.npu.dma_wait {symbol = @out}\n",
    }
    return f"""aie.device(npu2) {{
      %shim = aie.tile(0, 0) %t = aie.tile(0, 2) {declarations}
      aie.shim_dma_allocation @in(%shim, MM2S, 0) aie.shim_dma_allocation @out(%shim, S2MM, 0)
      aie.flow(%shim, DMA : 0, %t, DMA : 0) aie.flow(%t, DMA : 0, %shim, DMA : 0)
      %a = aie.buffer(%t) {{address = 4096, sym_name = "a"}} : {KIND}
      %b = aie.buffer(%t) {{address = 5120, sym_name = "b"}} : {KIND}
      %s = aie.buffer(%t) {{address = 8192, sym_name = "s"}} : {SHARED} = dense<3>
      %a_free = aie.lock(%t, 0) {{init = 1}} %a_full = aie.lock(%t, 1)
      %b_free = aie.lock(%t, 2) {{init = 1}} %b_full = aie.lock(%t, 3)
      aie.mem(%t) {{
        aie.dma(S2MM, 0) [{{ aie.use_lock(%a_free, AcquireGreaterEqual, 1)
          aie.dma_bd(%a : {KIND}) aie.use_lock(%a_full, Release, 1) }}]
        aie.dma(MM2S, 0) [{{ aie.use_lock(%b_full, AcquireGreaterEqual, 1)
          aie.dma_bd(%b : {KIND}) aie.use_lock(%b_free, Release, 1) }}]
        aie.end }}
      {cores}
      aie.runtime_sequence(%x: {SHARED}, %y: {SHARED}) {{
        {first} {"".join(steps[step] for step in order.split())} }} }}"""
