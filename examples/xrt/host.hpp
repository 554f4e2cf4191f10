// What the two hosts share: their command line, their data, and the end of a dispatch.
#pragma once

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <string>
#include <string_view>

#include "npu_txn.h"
#include "xrt/xrt_bo.h"
#include "xrt/xrt_kernel.h"

constexpr unsigned run_a_stream = 3; // the kernel's first argument
constexpr size_t buffer_words = 1 << 20, buffer_bytes = 4 * buffer_words, block_words = 256;

inline void require(npu_status status, const npu_txn &txn)
{
    if (status != NPU_OK) {
        throw std::runtime_error(std::string(npu_status_name(status)) + ": " +
                                 (txn.check ? txn.check : ""));
    }
}

inline void fill(xrt::bo &input)
{
    auto *words = input.map<uint32_t *>();
    std::iota(words, words + buffer_words, 0U);
    input.sync(XCL_BO_SYNC_BO_TO_DEVICE);
}

inline void print_sum(xrt::bo &output, int32_t blocks)
{
    output.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    const auto *words = output.map<uint32_t *>();
    const auto *end = words + static_cast<size_t>(blocks) * block_words;
    std::cout << "sum: " << std::accumulate(words, end, uint64_t{0}) << '\n';
}

// After a time-out, the text of XRT's error has the index of the last op that began.
inline void explain(const std::string &error, const void *stream, size_t bytes)
{
    const std::string key = "txn_op_idx = ";
    const size_t found = error.find(key);
    if (found == std::string::npos) {
        return;
    }
    const auto index = std::strtoul(error.c_str() + found + key.size(), nullptr, 16);
    std::ofstream file("timed_out.bin", std::ios::binary);
    file.write(static_cast<const char *>(stream), static_cast<std::streamsize>(bytes));
    file.close();
    const std::string command = "codegen explain timed_out.bin --op " + std::to_string(index);
    if (!file) {
        std::cerr << "cannot write timed_out.bin\n";
    } else if (std::system(command.c_str()) != 0) {
        std::cerr << "this has failed: " << command << '\n';
    }
}

// The driver ends a dispatch that hangs. wait2() then throws, where wait() would only return.
inline void finish(const xrt::run &run, const void *stream, size_t bytes)
{
    try {
        run.wait2();
    } catch (const xrt::run::command_error &error) {
        explain(error.what(), stream, bytes);
        throw;
    }
}

inline int host_main(int argc, char **argv, void (*dispatch)(const std::string &, int32_t))
{
    int32_t blocks = 0;
    const std::string_view count = argc == 3 ? argv[2] : "";
    const auto [end, failure] = std::from_chars(count.data(), count.data() + count.size(), blocks);
    if (failure != std::errc{} || end != count.data() + count.size()) {
        std::cerr << "usage: " << argv[0] << " XCLBIN BLOCKS\n";
        return 2;
    }
    try {
        dispatch(argv[1], blocks);
        return 0;
    } catch (const std::exception &error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
