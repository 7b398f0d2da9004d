#include "ops/program/tile_compile.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cstring>
#include <optional>
#include <regex>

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

runtime::KernelSource with_define(runtime::KernelSource source, const char* define) {
  source.defines.emplace_back(define);
  return source;
}

// The compiler leaves a long function out of line unless it is told otherwise.
runtime::KernelSource with_kernel_inlined(runtime::KernelSource source) {
  static const std::regex function(R"(&(?:\w*::)*(\w+))");
  std::smatch name;
  std::regex_search(source.entry, name, function);
  source.text =
      std::regex_replace(source.text, std::regex(R"(\bvoid\b(?=\s+)" + name.str(1) + R"(\s*\())"),
                         "void __forceinline__");
  return source;
}

// Tries the forms of a kernel from the best one on. The cache then holds only the one that is used.
class TileCompiler final : public runtime::Compiler {
 public:
  explicit TileCompiler(const runtime::Compiler& inner) : inner_(inner) {}

  std::string target() const override { return inner_.target(); }

  std::string version() const override { return inner_.version(); }

  runtime::Binary compile(const runtime::KernelSource& source) const override {
    if (!may_multiply(source)) return inner_.compile(source);
    std::optional<runtime::Binary> fed = compile_with_feed(source);
    if (fed && feed_bytes_in(fed->image) > 0 && !runtime::says_feed_is_idle(fed->log)) return *fed;
    runtime::Binary plain = inner_.compile(source);
    if (!fed) plain.log += runtime::not_inlined_note();
    return plain;
  }

 private:
  // Nothing if a function that is not inlined would have to reach the feed: see arch/kept.hpp.
  std::optional<runtime::Binary> compile_with_feed(const runtime::KernelSource& source) const {
    const runtime::KernelSource fed = with_define(source, "TEGULA_KERNEL_FED");
    const auto lacks_inlining = [](const Error& error) {
      return std::string_view(error.what()).find("tegula_kept_word") != npos;
    };
    try {
      return compile_hopefully(with_kernel_inlined(fed));
    } catch (const Error& error) {
      if (lacks_inlining(error)) return std::nullopt;
    }
    // The function may not take the keyword, and a mistake is to be shown in the user's own text.
    try {
      return compile_hopefully(fed);
    } catch (const Error& error) {
      if (lacks_inlining(error)) return std::nullopt;
      throw;
    }
  }

  // See device/tile/hope.hpp.
  runtime::Binary compile_hopefully(const runtime::KernelSource& source) const {
    constexpr auto mark = std::bit_cast<std::array<char, 4>>(tile::detail::lost_hope_mark);
    runtime::Binary binary = inner_.compile(with_define(source, "TEGULA_KERNEL_HOPEFUL"));
    if (binary.image.find(mark.data(), 0, mark.size()) == npos) return binary;
    return inner_.compile(source);
  }

  const runtime::Compiler& inner_;
};

}  // namespace

runtime::Binary compile_tile_kernel(const runtime::Compiler& compiler,
                                    const runtime::KernelSource& source) {
  return runtime::compile_cached(TileCompiler(compiler), source);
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
