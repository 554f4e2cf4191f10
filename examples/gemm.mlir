// C = A B on one core, in tiles of 32 x 32. Each call picks M, K and N: multiples of 32, up to 1024.
// This is a whole design, as aiecc lowers it: buffers, locks, flows, DMA programs and a core.
aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  aie.shim_dma_allocation @a(%shim, MM2S, 0)
  aie.shim_dma_allocation @b(%shim, MM2S, 1)
  aie.shim_dma_allocation @c(%shim, S2MM, 0)
  aie.flow(%shim, DMA : 0, %tile, DMA : 0)
  aie.flow(%shim, DMA : 1, %tile, DMA : 1)
  aie.flow(%tile, DMA : 0, %shim, DMA : 0)

  %a_tile = aie.buffer(%tile) {address = 1024 : i32} : memref<32x32xi16>
  %b_tile = aie.buffer(%tile) {address = 3072 : i32} : memref<32x32xi16>
  %c_tile = aie.buffer(%tile) {address = 5120 : i32} : memref<32x32xi32>
  %steps = aie.buffer(%tile) {address = 9216 : i32, sym_name = "steps"} : memref<1xi32>
  %a_free = aie.lock(%tile, 0) {init = 1 : i32}
  %a_full = aie.lock(%tile, 1)
  %b_free = aie.lock(%tile, 2) {init = 1 : i32}
  %b_full = aie.lock(%tile, 3)
  %c_free = aie.lock(%tile, 4) {init = 1 : i32}
  %c_full = aie.lock(%tile, 5)

  aie.mem(%tile) {
    %one = arith.constant 1 : i32
    aie.dma(S2MM, 0) [{
      aie.use_lock(%a_free, AcquireGreaterEqual, %one)
      aie.dma_bd(%a_tile : memref<32x32xi16>)
      aie.use_lock(%a_full, Release, %one)
    }]
    aie.dma(S2MM, 1) [{
      aie.use_lock(%b_free, AcquireGreaterEqual, %one)
      aie.dma_bd(%b_tile : memref<32x32xi16>)
      aie.use_lock(%b_full, Release, %one)
    }]
    aie.dma(MM2S, 0) [{
      aie.use_lock(%c_full, AcquireGreaterEqual, %one)
      aie.dma_bd(%c_tile : memref<32x32xi32>)
      aie.use_lock(%c_free, Release, %one)
    }]
    aie.end
  }

  func.func private @zero(memref<32x32xi32>)
  func.func private @multiply_add(memref<32x32xi16>, memref<32x32xi16>, memref<32x32xi32>)

  aie.core(%tile) {
    %first = arith.constant 0 : index
    %none = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    cf.br ^next_tile
  ^next_tile:
    aie.use_lock(%c_free, AcquireGreaterEqual, %one)
    func.call @zero(%c_tile) : (memref<32x32xi32>) -> ()
    cf.br ^step(%none : i32)
  ^step(%done: i32):
    aie.use_lock(%a_full, AcquireGreaterEqual, %one)
    aie.use_lock(%b_full, AcquireGreaterEqual, %one)
    func.call @multiply_add(%a_tile, %b_tile, %c_tile)
        : (memref<32x32xi16>, memref<32x32xi16>, memref<32x32xi32>) -> ()
    aie.use_lock(%a_free, Release, %one)
    aie.use_lock(%b_free, Release, %one)
    %count = arith.addi %done, %one : i32
    %wanted = memref.load %steps[%first] : memref<1xi32>
    %more = arith.cmpi slt, %count, %wanted : i32
    cf.cond_br %more, ^step(%count : i32), ^finish
  ^finish:
    aie.use_lock(%c_full, Release, %one)
    cf.br ^next_tile
  }

  aie.runtime_sequence @gemm(%A: memref<1048576xi16>, %B: memref<1048576xi16>,
                             %C: memref<1048576xi32>, %M: i32, %K: i32, %N: i32) {
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %edge = arith.constant 32 : i32
    %most = arith.constant 1024 : i32
    %m_rest = arith.remui %M, %edge : i32
    %m_whole = arith.cmpi eq, %m_rest, %zero : i32
    %m_fits = arith.cmpi ule, %M, %most : i32
    cf.assert %m_whole, "M must be a multiple of 32"
    cf.assert %m_fits, "M must be in 0..1024"
    %k_rest = arith.remui %K, %edge : i32
    %k_whole = arith.cmpi eq, %k_rest, %zero : i32
    %k_fits = arith.cmpi ule, %K, %most : i32
    cf.assert %k_whole, "K must be a multiple of 32"
    cf.assert %k_fits, "K must be in 0..1024"
    %n_rest = arith.remui %N, %edge : i32
    %n_whole = arith.cmpi eq, %n_rest, %zero : i32
    %n_fits = arith.cmpi ule, %N, %most : i32
    cf.assert %n_whole, "N must be a multiple of 32"
    cf.assert %n_fits, "N must be in 0..1024"

    %k_tiles = arith.divsi %K, %edge : i32
    %n_tiles = arith.divsi %N, %edge : i32
    %again = arith.subi %n_tiles, %one : i32
    %a_band = arith.muli %K, %edge : i32
    %c_band = arith.muli %N, %edge : i32
    aiex.npu.rtp_write(@steps, 0, %k_tiles) : i32

    %k = arith.extsi %K : i32 to i64
    %n = arith.extsi %N : i32 to i64
    %kt = arith.extsi %k_tiles : i32 to i64
    %nt = arith.extsi %n_tiles : i32 to i64
    %b_band = arith.extsi %c_band : i32 to i64
    scf.for %row = %zero to %M step %edge : i32 {
      %a_start = arith.muli %row, %K : i32
      %c_start = arith.muli %row, %N : i32
      %results = aiex.dma_configure_task_for @c {
        aie.dma_bd(%C : memref<1048576xi32> offset = %c_start len = %c_band
                   sizes = [%nt, 32, 32] strides = [32, %n, 1])
        aie.end
      } {issue_token = true}
      %rows = aiex.dma_configure_task_for @a repeat %again : i32 {
        aie.dma_bd(%A : memref<1048576xi16> offset = %a_start len = %a_band
                   sizes = [%kt, 32, 32] strides = [32, %k, 1])
        aie.end
      }
      %columns = aiex.dma_configure_task_for @b repeat %again : i32 {
        aie.dma_bd(%B : memref<1048576xi16> offset = 0 len = %a_band
                   sizes = [%nt, %kt, 32, 32] strides = [32, %b_band, %n, 1])
        aie.end
      }
      aiex.dma_start_task(%results)
      aiex.dma_start_task(%rows)
      aiex.dma_start_task(%columns)
      aiex.dma_await_task(%results)
      aiex.dma_free_task(%results)
      aiex.dma_free_task(%rows)
      aiex.dma_free_task(%columns)
    }
  }
}
