// A three-point stencil down the rows of a grid, in as many layers as the caller asks for.
// Six controllers each own four columns, and four rows of the grid. After each layer, neighbours
// exchange their edge rows (halos) from memtile to memtile. The grid's first and last row stay fixed.
aie.device(xcve3858) {
  ctl.barrier @halo

  // The cores call this kernel: out[i] = (in[i] + 2 * in[i + 256] + in[i + 512]) >> 2.
  func.func @smooth(%in: memref<1536xi32>, %out: memref<1024xi32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %row = arith.constant 256 : index
    %words = arith.constant 1024 : index
    %two = arith.constant 2 : i32
    scf.for %i = %c0 to %words step %c1 {
      %j = arith.addi %i, %row : index
      %k = arith.addi %j, %row : index
      %above = memref.load %in[%i] : memref<1536xi32>
      %here = memref.load %in[%j] : memref<1536xi32>
      %below = memref.load %in[%k] : memref<1536xi32>
      %twice = arith.muli %here, %two : i32
      %sides = arith.addi %above, %below : i32
      %sum = arith.addi %twice, %sides : i32
      %mean = arith.shrsi %sum, %two : i32
      memref.store %mean, %out[%i] : memref<1024xi32>
    }
    return
  }

  // Stamp 0.
  %shim0 = aie.tile(1, 0)
  %mem0 = aie.tile(1, 1)
  %tile0 = aie.tile(1, 3)
  aie.flow(%shim0, DMA : 0, %mem0, DMA : 0)
  aie.flow(%mem0, DMA : 0, %shim0, DMA : 0)
  aie.flow(%mem0, DMA : 3, %tile0, DMA : 0)
  aie.flow(%tile0, DMA : 0, %mem0, DMA : 3)
  %strip0 = aie.buffer(%mem0) {address = 0 : i32} : memref<1536xi32>
  %in0 = aie.buffer(%tile0) {address = 1024 : i32} : memref<1536xi32>
  %out0 = aie.buffer(%tile0) {address = 8192 : i32} : memref<1024xi32>
  %free0 = aie.lock(%tile0, 0) {init = 1 : i32}
  %full0 = aie.lock(%tile0, 1)
  %done0 = aie.lock(%tile0, 2)
  aie.mem(%tile0) {
    aie.dma(S2MM, 0) [{
      aie.use_lock(%free0, AcquireGreaterEqual, 1)
      aie.dma_bd(%in0 : memref<1536xi32>)
      aie.use_lock(%full0, Release, 1)
    }]
    aie.dma(MM2S, 0) [{
      aie.use_lock(%done0, AcquireGreaterEqual, 1)
      aie.dma_bd(%out0 : memref<1024xi32>)
      aie.use_lock(%free0, Release, 1)
    }]
    aie.end
  }
  aie.core(%tile0) {
    cf.br ^layer
  ^layer:
    aie.use_lock(%full0, AcquireGreaterEqual, 1)
    func.call @smooth(%in0, %out0) : (memref<1536xi32>, memref<1024xi32>) -> ()
    aie.use_lock(%done0, Release, 1)
    cf.br ^layer
  }

  aie.runtime_sequence @layers(%grid: memref<26x256xi32>, %result: memref<24x256xi32>, %layers: i32)
      attributes {controllers = 6 : i32, columns_per_controller = 4 : i32} {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c5 = arith.constant 5 : i32
    %c1024 = arith.constant 1024 : i32
    %most = arith.constant 64 : i32
    %fits = arith.cmpi ule, %layers, %most : i32
    cf.assert %fits, "a call runs at most 64 layers"
    %id = ctl.controller_id : i32
    %has_left = arith.cmpi sgt, %id, %c0 : i32
    %has_right = arith.cmpi slt, %id, %c5 : i32
    %first = arith.muli %id, %c1024 : i32

    // The sequence names the tiles of stamp 0, and each controller drives its own instead.
    // A strip is a halo, four rows, and another halo.
    %read = aiex.dma_configure_task(%shim0, MM2S, 0) {
      aie.dma_bd(%grid : memref<26x256xi32> offset = %first len = 1536)
      aie.end
    }
    %fill = aiex.dma_configure_task(%mem0, S2MM, 0) {
      aie.dma_bd(%strip0 : memref<1536xi32> offset = 0 len = 1536)
      aie.end
    } {issue_token = true}
    %to_core = aiex.dma_configure_task(%mem0, MM2S, 3) {
      aie.dma_bd(%strip0 : memref<1536xi32> offset = 0 len = 1536)
      aie.end
    }
    %from_core = aiex.dma_configure_task(%mem0, S2MM, 3) {
      aie.dma_bd(%strip0 : memref<1536xi32> offset = 256 len = 1024)
      aie.end
    } {issue_token = true}
    %to_left = aiex.dma_configure_task(%mem0, MM2S, 1) {
      aie.dma_bd(%strip0 : memref<1536xi32> offset = 256 len = 256)
      aie.end
    } {issue_token = true}
    %to_right = aiex.dma_configure_task(%mem0, MM2S, 2) {
      aie.dma_bd(%strip0 : memref<1536xi32> offset = 1024 len = 256)
      aie.end
    } {issue_token = true}
    %from_left = aiex.dma_configure_task(%mem0, S2MM, 1) {
      aie.dma_bd(%strip0 : memref<1536xi32> offset = 0 len = 256)
      aie.end
    } {issue_token = true}
    %from_right = aiex.dma_configure_task(%mem0, S2MM, 2) {
      aie.dma_bd(%strip0 : memref<1536xi32> offset = 1280 len = 256)
      aie.end
    } {issue_token = true}
    %drain = aiex.dma_configure_task(%mem0, MM2S, 0) {
      aie.dma_bd(%strip0 : memref<1536xi32> offset = 256 len = 1024)
      aie.end
    }
    %write = aiex.dma_configure_task(%shim0, S2MM, 0) {
      aie.dma_bd(%result : memref<24x256xi32> offset = %first len = 1024)
      aie.end
    } {issue_token = true}

    aiex.dma_start_task(%fill)
    aiex.dma_start_task(%read)
    aiex.dma_await_task(%fill)
    scf.for %layer = %c0 to %layers step %c1 : i32 {
      // Receivers start early, so that a halo never waits in the network.
      scf.if %has_left { aiex.dma_start_task(%from_left) }
      scf.if %has_right { aiex.dma_start_task(%from_right) }
      aiex.dma_start_task(%from_core)
      aiex.dma_start_task(%to_core)
      aiex.dma_await_task(%from_core)

      // The barrier keeps a stamp from sending before its neighbours have read their old halos.
      %parity = arith.andi %layer, %c1 : i32
      ctl.arrive @halo
      ctl.wait @halo parity %parity

      scf.if %has_left { aiex.dma_start_task(%to_left) }
      scf.if %has_right { aiex.dma_start_task(%to_right) }
      scf.if %has_left {
        aiex.dma_await_task(%from_left)
        aiex.dma_await_task(%to_left)
      }
      scf.if %has_right {
        aiex.dma_await_task(%from_right)
        aiex.dma_await_task(%to_right)
      }
      ctl.layer_boundary
    }
    aiex.dma_start_task(%write)
    aiex.dma_start_task(%drain)
    aiex.dma_await_task(%write)
  }

  // Stamp 1.
  %shim1 = aie.tile(5, 0)
  %mem1 = aie.tile(5, 1)
  %tile1 = aie.tile(5, 3)
  aie.flow(%shim1, DMA : 0, %mem1, DMA : 0)
  aie.flow(%mem1, DMA : 0, %shim1, DMA : 0)
  aie.flow(%mem1, DMA : 3, %tile1, DMA : 0)
  aie.flow(%tile1, DMA : 0, %mem1, DMA : 3)
  aie.flow(%mem0, DMA : 2, %mem1, DMA : 1)
  aie.flow(%mem1, DMA : 1, %mem0, DMA : 2)
  %strip1 = aie.buffer(%mem1) {address = 0 : i32} : memref<1536xi32>
  %in1 = aie.buffer(%tile1) {address = 1024 : i32} : memref<1536xi32>
  %out1 = aie.buffer(%tile1) {address = 8192 : i32} : memref<1024xi32>
  %free1 = aie.lock(%tile1, 0) {init = 1 : i32}
  %full1 = aie.lock(%tile1, 1)
  %done1 = aie.lock(%tile1, 2)
  aie.mem(%tile1) {
    aie.dma(S2MM, 0) [{
      aie.use_lock(%free1, AcquireGreaterEqual, 1)
      aie.dma_bd(%in1 : memref<1536xi32>)
      aie.use_lock(%full1, Release, 1)
    }]
    aie.dma(MM2S, 0) [{
      aie.use_lock(%done1, AcquireGreaterEqual, 1)
      aie.dma_bd(%out1 : memref<1024xi32>)
      aie.use_lock(%free1, Release, 1)
    }]
    aie.end
  }
  aie.core(%tile1) {
    cf.br ^layer
  ^layer:
    aie.use_lock(%full1, AcquireGreaterEqual, 1)
    func.call @smooth(%in1, %out1) : (memref<1536xi32>, memref<1024xi32>) -> ()
    aie.use_lock(%done1, Release, 1)
    cf.br ^layer
  }

  // Stamp 2.
  %shim2 = aie.tile(9, 0)
  %mem2 = aie.tile(9, 1)
  %tile2 = aie.tile(9, 3)
  aie.flow(%shim2, DMA : 0, %mem2, DMA : 0)
  aie.flow(%mem2, DMA : 0, %shim2, DMA : 0)
  aie.flow(%mem2, DMA : 3, %tile2, DMA : 0)
  aie.flow(%tile2, DMA : 0, %mem2, DMA : 3)
  aie.flow(%mem1, DMA : 2, %mem2, DMA : 1)
  aie.flow(%mem2, DMA : 1, %mem1, DMA : 2)
  %strip2 = aie.buffer(%mem2) {address = 0 : i32} : memref<1536xi32>
  %in2 = aie.buffer(%tile2) {address = 1024 : i32} : memref<1536xi32>
  %out2 = aie.buffer(%tile2) {address = 8192 : i32} : memref<1024xi32>
  %free2 = aie.lock(%tile2, 0) {init = 1 : i32}
  %full2 = aie.lock(%tile2, 1)
  %done2 = aie.lock(%tile2, 2)
  aie.mem(%tile2) {
    aie.dma(S2MM, 0) [{
      aie.use_lock(%free2, AcquireGreaterEqual, 1)
      aie.dma_bd(%in2 : memref<1536xi32>)
      aie.use_lock(%full2, Release, 1)
    }]
    aie.dma(MM2S, 0) [{
      aie.use_lock(%done2, AcquireGreaterEqual, 1)
      aie.dma_bd(%out2 : memref<1024xi32>)
      aie.use_lock(%free2, Release, 1)
    }]
    aie.end
  }
  aie.core(%tile2) {
    cf.br ^layer
  ^layer:
    aie.use_lock(%full2, AcquireGreaterEqual, 1)
    func.call @smooth(%in2, %out2) : (memref<1536xi32>, memref<1024xi32>) -> ()
    aie.use_lock(%done2, Release, 1)
    cf.br ^layer
  }

  // Stamp 3.
  %shim3 = aie.tile(13, 0)
  %mem3 = aie.tile(13, 1)
  %tile3 = aie.tile(13, 3)
  aie.flow(%shim3, DMA : 0, %mem3, DMA : 0)
  aie.flow(%mem3, DMA : 0, %shim3, DMA : 0)
  aie.flow(%mem3, DMA : 3, %tile3, DMA : 0)
  aie.flow(%tile3, DMA : 0, %mem3, DMA : 3)
  aie.flow(%mem2, DMA : 2, %mem3, DMA : 1)
  aie.flow(%mem3, DMA : 1, %mem2, DMA : 2)
  %strip3 = aie.buffer(%mem3) {address = 0 : i32} : memref<1536xi32>
  %in3 = aie.buffer(%tile3) {address = 1024 : i32} : memref<1536xi32>
  %out3 = aie.buffer(%tile3) {address = 8192 : i32} : memref<1024xi32>
  %free3 = aie.lock(%tile3, 0) {init = 1 : i32}
  %full3 = aie.lock(%tile3, 1)
  %done3 = aie.lock(%tile3, 2)
  aie.mem(%tile3) {
    aie.dma(S2MM, 0) [{
      aie.use_lock(%free3, AcquireGreaterEqual, 1)
      aie.dma_bd(%in3 : memref<1536xi32>)
      aie.use_lock(%full3, Release, 1)
    }]
    aie.dma(MM2S, 0) [{
      aie.use_lock(%done3, AcquireGreaterEqual, 1)
      aie.dma_bd(%out3 : memref<1024xi32>)
      aie.use_lock(%free3, Release, 1)
    }]
    aie.end
  }
  aie.core(%tile3) {
    cf.br ^layer
  ^layer:
    aie.use_lock(%full3, AcquireGreaterEqual, 1)
    func.call @smooth(%in3, %out3) : (memref<1536xi32>, memref<1024xi32>) -> ()
    aie.use_lock(%done3, Release, 1)
    cf.br ^layer
  }

  // Stamp 4.
  %shim4 = aie.tile(17, 0)
  %mem4 = aie.tile(17, 1)
  %tile4 = aie.tile(17, 3)
  aie.flow(%shim4, DMA : 0, %mem4, DMA : 0)
  aie.flow(%mem4, DMA : 0, %shim4, DMA : 0)
  aie.flow(%mem4, DMA : 3, %tile4, DMA : 0)
  aie.flow(%tile4, DMA : 0, %mem4, DMA : 3)
  aie.flow(%mem3, DMA : 2, %mem4, DMA : 1)
  aie.flow(%mem4, DMA : 1, %mem3, DMA : 2)
  %strip4 = aie.buffer(%mem4) {address = 0 : i32} : memref<1536xi32>
  %in4 = aie.buffer(%tile4) {address = 1024 : i32} : memref<1536xi32>
  %out4 = aie.buffer(%tile4) {address = 8192 : i32} : memref<1024xi32>
  %free4 = aie.lock(%tile4, 0) {init = 1 : i32}
  %full4 = aie.lock(%tile4, 1)
  %done4 = aie.lock(%tile4, 2)
  aie.mem(%tile4) {
    aie.dma(S2MM, 0) [{
      aie.use_lock(%free4, AcquireGreaterEqual, 1)
      aie.dma_bd(%in4 : memref<1536xi32>)
      aie.use_lock(%full4, Release, 1)
    }]
    aie.dma(MM2S, 0) [{
      aie.use_lock(%done4, AcquireGreaterEqual, 1)
      aie.dma_bd(%out4 : memref<1024xi32>)
      aie.use_lock(%free4, Release, 1)
    }]
    aie.end
  }
  aie.core(%tile4) {
    cf.br ^layer
  ^layer:
    aie.use_lock(%full4, AcquireGreaterEqual, 1)
    func.call @smooth(%in4, %out4) : (memref<1536xi32>, memref<1024xi32>) -> ()
    aie.use_lock(%done4, Release, 1)
    cf.br ^layer
  }

  // Stamp 5.
  %shim5 = aie.tile(21, 0)
  %mem5 = aie.tile(21, 1)
  %tile5 = aie.tile(21, 3)
  aie.flow(%shim5, DMA : 0, %mem5, DMA : 0)
  aie.flow(%mem5, DMA : 0, %shim5, DMA : 0)
  aie.flow(%mem5, DMA : 3, %tile5, DMA : 0)
  aie.flow(%tile5, DMA : 0, %mem5, DMA : 3)
  aie.flow(%mem4, DMA : 2, %mem5, DMA : 1)
  aie.flow(%mem5, DMA : 1, %mem4, DMA : 2)
  %strip5 = aie.buffer(%mem5) {address = 0 : i32} : memref<1536xi32>
  %in5 = aie.buffer(%tile5) {address = 1024 : i32} : memref<1536xi32>
  %out5 = aie.buffer(%tile5) {address = 8192 : i32} : memref<1024xi32>
  %free5 = aie.lock(%tile5, 0) {init = 1 : i32}
  %full5 = aie.lock(%tile5, 1)
  %done5 = aie.lock(%tile5, 2)
  aie.mem(%tile5) {
    aie.dma(S2MM, 0) [{
      aie.use_lock(%free5, AcquireGreaterEqual, 1)
      aie.dma_bd(%in5 : memref<1536xi32>)
      aie.use_lock(%full5, Release, 1)
    }]
    aie.dma(MM2S, 0) [{
      aie.use_lock(%done5, AcquireGreaterEqual, 1)
      aie.dma_bd(%out5 : memref<1024xi32>)
      aie.use_lock(%free5, Release, 1)
    }]
    aie.end
  }
  aie.core(%tile5) {
    cf.br ^layer
  ^layer:
    aie.use_lock(%full5, AcquireGreaterEqual, 1)
    func.call @smooth(%in5, %out5) : (memref<1536xi32>, memref<1024xi32>) -> ()
    aie.use_lock(%done5, Release, 1)
    cf.br ^layer
  }
}
