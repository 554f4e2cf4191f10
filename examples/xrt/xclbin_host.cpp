// Builds a stream in a buffer of XRT's, and passes that to the kernel of an xclbin.
#include "host.hpp"
#include "pingpong.h"
#include "xrt/xrt_device.h"
#include "xrt/xrt_hw_context.h"

static void dispatch(const std::string &path, int32_t blocks)
{
    xrt::device device(0);
    xrt::xclbin xclbin(path);
    device.register_xclbin(xclbin);
    xrt::hw_context context(device, xclbin.get_uuid());
    xrt::kernel kernel(context, "MLIR_AIE");
    const auto group = [&](int k) { return static_cast<xrt::memory_group>(kernel.group_id(k)); };

    npu_txn txn{};
    require(pingpong_txn(&txn, blocks), txn); // This call only measures.
    const auto bytes = static_cast<uint32_t>(4 * txn.length);
    xrt::bo instructions(device, bytes, XCL_BO_FLAGS_CACHEABLE, group(1));
    txn.words = instructions.map<uint32_t *>();
    txn.capacity = txn.length;
    require(pingpong_txn(&txn, blocks), txn);
    instructions.sync(XCL_BO_SYNC_BO_TO_DEVICE);

    xrt::bo input(device, buffer_bytes, XRT_BO_FLAGS_HOST_ONLY, group(3));
    xrt::bo output(device, buffer_bytes, XRT_BO_FLAGS_HOST_ONLY, group(4));
    fill(input);
    finish(kernel(run_a_stream, instructions, bytes, input, output), txn.words, bytes);
    print_sum(output, blocks);
}

int main(int argc, char **argv)
{
    return host_main(argc, argv, dispatch);
}
