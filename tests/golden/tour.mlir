// A little of everything that changes the shape of the emitted C.
aie.device(npu1) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %core = aie.tile(0, 2)
  %stage = aie.buffer(%mem) {address = 0 : i32, sym_name = "stage"} : memref<4096xbf16>
  %params = aie.buffer(%core) {address = 1024 : i32, sym_name = "params"} : memref<4xi32>
  %filled = aie.lock(%mem, 0) {init = 0 : i32}
  %drained = aie.lock(%mem, 1) {init = 1 : i32}
  aie.shim_dma_allocation @rows(%shim, MM2S, 0)
  aie.shim_dma_allocation @result(%shim, S2MM, 0)
  memref.global "private" constant @defaults : memref<2xi32> = dense<[3, -1]>

  aie.runtime_sequence @tour(%image: memref<65536xbf16>, %height: index, %width: i64, %pad: i1) {
    %c0 = arith.constant 0 : index
    %c8 = arith.constant 8 : index
    %one = arith.constant 1 : i32
    %defaults = memref.get_global @defaults : memref<2xi32>
    aiex.npu.blockwrite(%defaults) {address = 2 : ui32, buffer = @params} : memref<2xi32>
    %bands = arith.ceildivsi %height, %c8 : index
    %bands32 = arith.index_cast %bands : index to i32
    aiex.npu.rtp_write(@params, 0, %bands32) : i32
    aiex.set_lock(%drained, 1)

    %send = scf.if %pad -> (index) {
      %padded = aiex.dma_configure_task(%mem, MM2S, 1) {
        aie.use_lock(%filled, AcquireGreaterEqual, %one)
        aie.dma_bd(%stage : memref<4096xbf16> offset = 0 len = 128 sizes = [8, 16] strides = [16, 1]
                   pad [<const_pad_before = 1, const_pad_after = 1>,
                        <const_pad_before = 2, const_pad_after = 2>])
        aie.use_lock(%drained, Release, %one)
        aie.end
      } {repeat_count = 1 : i32}
      scf.yield %padded : index
    } else {
      %plain = aiex.dma_configure_task(%mem, MM2S, 1, <pkt_type = 0, pkt_id = 5>) {
        aie.dma_bd(%stage : memref<4096xbf16> offset = 0 len = 128)
        aie.end
      }
      scf.yield %plain : index
    }

    scf.for %row = %c0 to %height step %c8 {
      %top = arith.index_cast %row : index to i64
      aiex.npu.dma_memcpy_nd(%image[0, 0, %top, 0][1, 1, 8, 16][0, 0, %width, 1])
        {id = 0 : i64, metadata = @rows} : memref<65536xbf16>
      aiex.dma_start_task(%send)
    }

    %back = aiex.dma_configure_task_for @result {
      aie.dma_bd(%image : memref<65536xbf16> offset = 0 len = 64)
      aie.next_bd ^second
    ^second:
      aie.dma_bd(%image : memref<65536xbf16> offset = 128 len = 64) {burst_length = 64 : i32}
      aie.end
    } {issue_token = true}
    aiex.dma_start_task(%back)
    aiex.dma_await_task(%back)
    scf.for %again = %c0 to %bands step %c8 {
      aiex.dma_free_task(%back)
    }
  }
}
