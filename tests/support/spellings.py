"""Whole designs as text: the first example, and one design in both of MLIR's forms."""

from tests.support.harness import ROOT

EXAMPLE = (ROOT / "examples/pingpong.mlir").read_text()

GENERIC = """"builtin.module"() ({
  "aie.device"() <{device = 8 : i32, sym_name = "main"}> ({
    %0 = "aie.tile"() <{col = 0 : i32, row = 0 : i32}> : () -> index
    "aie.shim_dma_allocation"(%0) <{channel_dir = 1 : i32, channel_index = 0 : i64, sym_name = "in"}> : (index) -> ()
    "aie.runtime_sequence"() <{sym_name = "sequence"}> ({
    ^bb0(%host: memref<64xi32> loc("a.py":1:1), %n: i32):
      %1 = "arith.constant"() <{value = 1 : i32}> : () -> i32
      %2 = "scf.for"(%1, %n, %1, %1) ({
      ^bb0(%i: i32, %sum: i32):
        %3 = "arith.cmpi"(%i, %1) <{predicate = 4 : i64}> : (i32, i32) -> i1
        %4 = "arith.addi"(%sum, %i) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32
        %5 = "arith.extsi"(%4) : (i32) -> i64
        "scf.if"(%3) ({
          %6 = "aiex.dma_configure_task"(%0) <{channel = 1 : i32, direction = 0 : i32, issue_token = true, operandSegmentSizes = array<i32: 1, 0, 0>}> ({
            "aie.dma_bd"(%host, %i, %5) <{operandSegmentSizes = array<i32: 1, 1, 0, 0, 1>, static_len = 4 : i32, static_sizes = array<i64: 2, 2>, static_strides = array<i64: -9223372036854775808, 1>}> : (memref<64xi32>, i32, i64) -> ()
            "aie.next_bd"()[^bb1] : () -> ()
          ^bb1:
            "aie.dma_bd"(%host) <{operandSegmentSizes = array<i32: 1, 0, 0, 0, 0>}> : (memref<64xi32>) -> ()
            "aie.end"() : () -> ()
          }) : (index) -> index
          "aiex.dma_start_task"(%6) : (index) -> ()
          "aiex.dma_free_task"(%6) : (index) -> ()
          "scf.yield"() : () -> ()
        }, {
        }) : (i1) -> ()
        "scf.yield"(%4) : (i32) -> ()
      }) : (i32, i32, i32, i32) -> i32
      "aiex.npu.write32"(%1, %2) : (i32, i32) -> ()
      "aiex.npu.dma_memcpy_nd"(%host) <{id = 9 : i64, metadata = @in, operandSegmentSizes = array<i32: 1, 0, 0, 0>, static_offsets = array<i64: 0, 0, 0, 2>, static_sizes = array<i64: 1, 1, 1, 8>, static_strides = array<i64: 0, 0, 0, 1>}> : (memref<64xi32>) -> ()
    }) : () -> ()
    "aie.end"() : () -> ()
  }) : () -> ()
}) : () -> ()"""  # noqa: E501

CUSTOM = """aie.device(npu2) {
  %0 = aie.tile(0, 0)
  aie.shim_dma_allocation @in(%0, MM2S, 0)
  aie.runtime_sequence(%host: memref<64xi32>, %n: i32) {
    %1 = arith.constant 1 : i32
    %2:1 = scf.for %i = %1 to %n step %1 iter_args(%sum = %1) -> i32 : i32 {
      %3 = arith.cmpi sgt, %i, %1 : i32
      %4 = arith.addi %sum, %i overflow<nsw> : i32
      %5 = arith.extsi %4 : i32 to i64
      scf.if %3 {
        %6 = aiex.dma_configure_task(%0, S2MM, 1) {
          aie.dma_bd(%host : memref<64xi32> offset = %i len = 4 sizes = [2, 2] strides = [%5, 1])
          aie.next_bd ^bb1
        ^bb1:
          aie.dma_bd(%host : memref<64xi32>)
          aie.end
        } {issue_token = true}
        aiex.dma_start_task(%6)
        aiex.dma_free_task(%6)
      }
      scf.yield %4 : i32
    }
    aiex.npu.write32(%1, %2#0) : i32, i32
    aiex.npu.dma_memcpy_nd(%host[0, 0, 0, 2][1, 1, 1, 8][0, 0, 0, 1])
      {id = 9 : i64, metadata = @in} : memref<64xi32>
  }
}"""
