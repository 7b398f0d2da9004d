#include "ops/program/tile_compile.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include <tegula/device/core/mma_way.hpp>
#include <tegula/error.hpp>

#include "runtime/kernel_cache.hpp"
#include "runtime/mma_notes.hpp"

namespace tegula::ops {
namespace {

constexpr size_t npos = std::string_view::npos;

// A source can include no file of its own, so one without these words calls no mma.
bool may_multiply(const runtime::KernelSource& source) {
  const std::string& text = source.text;
  for (const std::string_view word : {"mma", "matmul"}) {
    for (size_t at = 0; (at = text.find(word, at + 1)) != npos;) {
      if (std::isalnum(static_cast<unsigned char>(text[at - 1])) == 0) return true;
    }
  }
  return false;
}

// See device/tile/hope.hpp.
runtime::Binary compile_hopefully(const runtime::Compiler& compiler,
                                  const runtime::KernelSource& source) {
  constexpr auto mark = std::bit_cast<std::array<char, 4>>(tile::detail::lost_hope_mark);
  runtime::KernelSource hopeful = source;
  hopeful.defines.emplace_back("TEGULA_KERNEL_HOPEFUL");
  runtime::Binary binary = runtime::compile_cached(compiler, hopeful);
  if (binary.image.find(mark.data(), 0, mark.size()) == npos) return binary;
  return runtime::compile_cached(compiler, source);
}

}  // namespace

runtime::Binary compile_tile_kernel(const runtime::Compiler& compiler,
                                    const runtime::KernelSource& source) {
  if (may_multiply(source)) {
    runtime::KernelSource fed = source;
    fed.defines.emplace_back("TEGULA_KERNEL_FED");
    try {
      runtime::Binary binary = compile_hopefully(compiler, fed);
      if (feed_bytes_in(binary.image) > 0 && !runtime::says_feed_is_idle(binary.log)) return binary;
    } catch (const Error& error) {
      // A function that is not inlined cannot reach the feed: see arch/kept.hpp.
      if (std::string_view(error.what()).find("tegula_kept_word") == npos) throw;
    }
  }
  return runtime::compile_cached(compiler, source);
}

int feed_bytes_in(std::string_view image) {
  tile::detail::FeedNeed need;
  const std::string tag(need.tag, sizeof(need.tag));
  int most = 0;
  for (size_t at = 0;
       (at = image.find(tag, at + 1)) != npos && at + sizeof(need) <= image.size();) {
    std::memcpy(&need, image.data() + at, sizeof(need));
    most = std::max(most, need.shared_bytes);
  }
  return most;
}

}  // namespace tegula::ops
