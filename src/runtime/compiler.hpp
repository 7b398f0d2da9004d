#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tegula::runtime {

// One kernel's source. It may include Tegula's device headers and nothing else.
struct KernelSource {
  std::string text;
  // The kernel's C++ name, with template arguments if it has any.
  std::string entry;
  // The name that diagnostics show.
  std::string file_name = "kernel.cu";
  // Each is "NAME" or "NAME=VALUE".
  std::vector<std::string> defines = {};
};

// What diagnostics call the generated lines that name the entry.
inline constexpr std::string_view entry_file_name = "the kernel's name";

// How the entry of every tile kernel starts.
inline constexpr std::string_view tile_entry = "tegula::tile::entry<";

inline bool is_tile_kernel(const KernelSource& source) {
  return source.entry.starts_with(tile_entry);
}

inline constexpr std::string_view scalar_write_rule =
    "a tile function writes through a plain pointer or an atomic, which each of its threads would "
    "repeat.\n  Store a tile, which may have one element.";

struct Binary {
  std::string image;   // a cubin, a code object or a shared library
  std::string symbol;  // the entry's name in the image
  std::string log;     // what the compiler said, with its report of registers and spills
  std::vector<int> parameter_sizes;  // in bytes
  std::string compiler = {};         // the version that made it; the kernel cache fills this in
};

// Takes the sizes that a compiler found for the entry, and throws if it found no such kernel.
std::vector<int> kernel_parameters(std::optional<std::vector<int>> found,
                                   const KernelSource& source);

// Turns source into a binary for one architecture. It needs no device, and any thread may call it.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // The architecture and flags, such as "sm_90a -std=c++20". Needs no installed compiler.
  virtual std::string target() const = 0;

  // The installed compiler's name and version, or "" if there is none.
  virtual std::string version() const = 0;

  // Throws ErrorCode::compile_failed with the log, or ErrorCode::unavailable with what to install.
  virtual Binary compile(const KernelSource& source) const = 0;
};

}  // namespace tegula::runtime
