// Sends `blocks` blocks of 256 words into the array, two in flight, and collects the result.
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @feed(%shim, MM2S, 0)
  aie.shim_dma_allocation @drain(%shim, S2MM, 0)

  aie.runtime_sequence(%input: memref<1048576xi32>, %output: memref<1048576xi32>, %blocks: i32) {
    %one = arith.constant 1 : i32
    %block = arith.constant 256 : i32
    %most = arith.constant 65536 : i32
    %fits = arith.cmpi ule, %blocks, %most : i32
    cf.assert %fits, "the number of words must not wrap"
    %total = arith.muli %blocks, %block : i32

    %result = aiex.dma_configure_task_for @drain {
      aie.dma_bd(%output : memref<1048576xi32> offset = 0 len = %total)
      aie.end
    } {issue_token = true}
    aiex.dma_start_task(%result)

    %first = aiex.dma_configure_task_for @feed {
      aie.dma_bd(%input : memref<1048576xi32> offset = 0 len = 256)
      aie.end
    } {issue_token = true}
    aiex.dma_start_task(%first)

    %last = scf.for %i = %one to %blocks step %one iter_args(%previous = %first) -> (index) : i32 {
      %offset = arith.muli %i, %block : i32
      %next = aiex.dma_configure_task_for @feed {
        aie.dma_bd(%input : memref<1048576xi32> offset = %offset len = 256)
        aie.end
      } {issue_token = true}
      aiex.dma_start_task(%next)
      aiex.dma_await_task(%previous)
      aiex.dma_free_task(%previous)
      scf.yield %next : index
    }
    aiex.dma_await_task(%last)
    aiex.dma_await_task(%result)
  }
}
