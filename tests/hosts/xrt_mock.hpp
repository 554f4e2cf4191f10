// Stands for the calls of XRT that the example hosts make. It shows nothing about a device.
//
// A dispatch saves its instructions as dispatched.bin, and copies its input to its output. The
// device has its own copy of each buffer, so a missing sync shows. If MOCK_ERROR is set, wait2()
// throws with that text.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

enum xclBOSyncDirection { XCL_BO_SYNC_BO_TO_DEVICE, XCL_BO_SYNC_BO_FROM_DEVICE };
constexpr uint32_t XCL_BO_FLAGS_CACHEABLE = 1U << 24, XRT_BO_FLAGS_HOST_ONLY = 1U << 29;

namespace xrt {

using bytes = std::vector<char>;
using memory_group = uint32_t;
struct uuid {};

struct xclbin {
    explicit xclbin(const std::string &path)
    {
        if (!std::ifstream(path)) {
            throw std::runtime_error("no such xclbin");
        }
    }
    uuid get_uuid() const { return {}; }
};

struct device {
    explicit device(unsigned) {}
    uuid register_xclbin(const xclbin &) { return {}; }
};

struct hw_context {
    hw_context(const device &, const uuid &) {}
};

struct bo {
    std::shared_ptr<bytes> on_host, on_device;

    bo(const device &, size_t size, uint32_t, memory_group)
        : on_host(std::make_shared<bytes>(size)), on_device(std::make_shared<bytes>(size)) {}
    template <typename Pointer> Pointer map() { return reinterpret_cast<Pointer>(on_host->data()); }
    void sync(xclBOSyncDirection direction)
    {
        const bool is_out = direction == XCL_BO_SYNC_BO_TO_DEVICE;
        *(is_out ? on_device : on_host) = *(is_out ? on_host : on_device);
    }
};

struct elf {
    bytes image;

    elf(const void *data, size_t size)
        : image(static_cast<const char *>(data), static_cast<const char *>(data) + size) {}
};

struct module {
    elf file;

    explicit module(const elf &from) : file(from) {}
};

struct run {
    struct command_error : std::runtime_error {
        using runtime_error::runtime_error;
    };

    run(unsigned opcode, const bytes &code, size_t size, const bo &input, const bo &output)
    {
        if (opcode != 3 || size > code.size()) {
            throw std::runtime_error("wrong arguments");
        }
        std::ofstream("dispatched.bin").write(code.data(), static_cast<std::streamsize>(size));
        *output.on_device = *input.on_device;
    }
    void wait2() const
    {
        if (const char *text = std::getenv("MOCK_ERROR")) {
            throw command_error(text);
        }
    }
};

struct kernel {
    kernel(const hw_context &, const std::string &) {}
    int group_id(int argument) const { return argument; }
    run operator()(unsigned opcode, const bo &code, uint32_t size, const bo &in, const bo &out)
    {
        return {opcode, *code.on_device, size, in, out};
    }
};

namespace ext {

struct bo : xrt::bo {
    bo(const device &owner, size_t size) : xrt::bo(owner, size, XRT_BO_FLAGS_HOST_ONLY, 0) {}
};

struct kernel {
    bytes image;

    kernel(const hw_context &, const module &code, const std::string &) : image(code.file.image) {}
    run operator()(unsigned opcode, int, int, const xrt::bo &in, const xrt::bo &out)
    {
        return {opcode, image, image.size(), in, out};
    }
};

} // namespace ext
} // namespace xrt
