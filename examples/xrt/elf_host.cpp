// Builds a stream, packages it as an ELF in memory, and loads that as a module beside an xclbin.
#include <vector>

#include "host.hpp"
#include "pingpong_elf.h"
#include "xrt/experimental/xrt_elf.h"
#include "xrt/experimental/xrt_ext.h"
#include "xrt/experimental/xrt_module.h"
#include "xrt/xrt_device.h"
#include "xrt/xrt_hw_context.h"

// The first call of each function only measures.
static std::vector<char> build_elf(int32_t blocks)
{
    npu_txn txn{};
    require(pingpong_elf_txn(&txn, blocks), txn);
    std::vector<uint32_t> words(txn.length);
    txn.words = words.data();
    txn.capacity = words.size();
    require(pingpong_elf_txn(&txn, blocks), txn);

    size_t size = 0;
    require(npu_write_elf(&txn, nullptr, 0, &size), txn);
    std::vector<char> image(size);
    require(npu_write_elf(&txn, image.data(), image.size(), &size), txn);
    return image;
}

static void dispatch(const std::string &path, int32_t blocks)
{
    xrt::device device(0);
    xrt::xclbin xclbin(path);
    device.register_xclbin(xclbin);
    xrt::hw_context context(device, xclbin.get_uuid());

    const std::vector<char> image = build_elf(blocks);
    xrt::elf elf(image.data(), image.size());
    xrt::module instructions(elf);
    xrt::ext::kernel kernel(context, instructions, "MLIR_AIE");

    xrt::bo input = xrt::ext::bo(device, buffer_bytes);
    xrt::bo output = xrt::ext::bo(device, buffer_bytes);
    fill(input);
    finish(kernel(run_a_stream, 0, 0, input, output), image.data(), image.size());
    print_sum(output, blocks);
}

int main(int argc, char **argv)
{
    return host_main(argc, argv, dispatch);
}
