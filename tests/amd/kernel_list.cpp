#include "amd/kernel_list.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "ops/gemm/launches.hpp"
#include "ops/gemm/prepared.hpp"
#include "ops/weights/conversions.hpp"
#include "plan/geometry.hpp"
#include "plan/planner.hpp"
#include "support/gemm_case.hpp"

namespace tegula::test {
namespace {

using enum DataType;

constexpr std::array architectures = {"gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"};

struct Type {
  DataType input;
  DataType output;
  std::array<const char*, architectures.size()> instructions;
  Precision precision = Precision::full;
};

// The table in docs/amd.md. Dual issue gives RDNA's plain multiply-adds several names.
// clang-format off
constexpr auto types = std::to_array<Type>({
    {bf16, bf16, {"v_mfma_f32_16x16x16bf16_1k", "v_mfma_f32_16x16x16_bf16", "v_mfma_f32_16x16x16_bf16",
                  "v_wmma_f32_16x16x16_bf16", "v_wmma_f32_16x16x16_bf16"}},
    {f16, f32,   {"v_mfma_f32_16x16x16f16", "v_mfma_f32_16x16x16_f16", "v_mfma_f32_16x16x16_f16",
                  "v_wmma_f32_16x16x16_f16", "v_wmma_f32_16x16x16_f16"}},
    {f32, f32,   {"v_mfma_f32_16x16x4f32", "v_mfma_f32_16x16x4_f32", "v_mfma_f32_16x16x4_f32",
                  "fmac_f32", "fmac_f32"}},
    {f32, f32,   {"v_mfma_f32_16x16x4f32", "v_mfma_f32_16x16x8_xf32", "v_mfma_f32_16x16x4_f32",
                  "fmac_f32", "fmac_f32"}, Precision::tf32},
    {f64, f64,   {"v_mfma_f64_16x16x4f64", "v_mfma_f64_16x16x4_f64", "v_mfma_f64_16x16x4_f64",
                  "v_fma_f64", "v_fma_f64"}},
    {i8, f16,    {"v_mfma_i32_16x16x16i8", "v_mfma_i32_16x16x32_i8", "v_mfma_i32_16x16x32_i8",
                  "v_wmma_i32_16x16x16_iu8", "v_wmma_i32_16x16x16_iu8"}},
    {e4m3, bf16, {"v_mfma_f32_16x16x16bf16_1k", "v_mfma_f32_16x16x16_bf16", "v_mfma_f32_16x16x32_fp8_fp8",
                  "v_wmma_f32_16x16x16_bf16", "v_wmma_f32_16x16x16_fp8_fp8"}},
    {e5m2, e5m2, {"v_mfma_f32_16x16x16bf16_1k", "v_mfma_f32_16x16x16_bf16", "v_mfma_f32_16x16x32_bf8_bf8",
                  "v_wmma_f32_16x16x16_bf16", "v_wmma_f32_16x16x16_bf8_bf8"}},
});
// clang-format on

using Feature = void (*)(GemmCase&);

void add_odd_layouts(GemmCase& x) {
  x.a = {.column_major = true, .offset = 1};
  x.b = aligned_rows;
  x.d = {.offset = 1};
  x.beta = 1;
}

void add_epilogue(GemmCase& x) { x.epilogue = "acc per_column + save gelu per_row * matrix +"; }

void add_gate(GemmCase& x) { x.gate = x.b; }

void add_groups_of_rows(GemmCase& x) {
  x.axis = Groups::Axis::m;
  x.offsets = {100, x.m};
}

void add_groups_along_k(GemmCase& x) {
  x.a = aligned_columns;
  x.b = aligned_rows;
  x.axis = Groups::Axis::k;
  x.offsets = {100, x.k};
}

void add_scales(GemmCase& x) { x.scale_a = x.scale_b = Scales{Scales::each}; }

// The finest, which need the most registers.
void add_block_scales(GemmCase& x) { x.scale_a = x.scale_b = Scales{Scales::each, true}; }

void add_experts(GemmCase& x) {
  add_gate(x);
  add_groups_of_rows(x);
  x.scale_a = Scales{Scales::each, true};
  x.scale_b = Scales{Scales::blocks, true};
}

constexpr std::array<Feature, 5> features = {add_odd_layouts, add_epilogue, add_gate,
                                             add_groups_of_rows, add_groups_along_k};
constexpr std::array<Feature, 3> features_of_bytes = {add_scales, add_block_scales, add_experts};

GemmCase product_of(const Type& type) {
  return {.m = 1000,
          .n = 1024,
          .k = 4096,
          .input = type.input,
          .output = type.output,
          .a = aligned_rows,
          .b = aligned_columns,
          .precision = type.precision};
}

class Lister {
 public:
  explicit Lister(const plan::DeviceDescription& card)
      : card_(card), column_(std::ranges::find(architectures, card.arch) - architectures.begin()) {}

  std::vector<ListedKernel> all() {
    const plan::Problem plain = ops::problem_of(args_of(product_of(types[0])));
    for (const plan::Candidate& candidate : rank(plain, card_)) {
      add(types[0], plain, candidate.config);
    }
    // The most copies of the longest code, which every architecture must unroll.
    GemmCase fused = product_of(types[0]);
    add_epilogue(fused);
    add_largest(types[0], fused);
    for (size_t row = 0; row < types.size(); ++row) {
      add_features(row, features);
      if (size_of(types[row].input) == 1) add_features(row, features_of_bytes);
    }
    add_narrow("thin", {9000, 12, 12, 7});
    add_narrow("direct", {2, 4096, 2, 1024});
    add_packed();
    add_examples();
    return std::move(listed_);
  }

 private:
  void add(const Type& type, const plan::Problem& problem, const plan::Config& config) {
    const std::vector<runtime::KernelSource> sources = ops::kernel_sources(problem, config);
    for (const runtime::KernelSource& source : sources) {
      const auto is_same = [&](const ListedKernel& x) { return x.source.text == source.text; };
      if (std::ranges::any_of(listed_, is_same)) continue;
      listed_.push_back(
          {fmt::format("{}: {}: {}", source.entry, to_string(problem), to_string(config)), source});
      if (source.text != ops::gemm_source(problem, config).text) continue;
      listed_.back().shared_bytes = resources_of(config, problem, card_).shared_bytes;
      listed_.back().instructions = {type.instructions.at(column_)};
      if (config.repack || problem.a.aligned || problem.b.aligned) {
        listed_.back().instructions.emplace_back(card_.warp_size == 64 ? "global_load_dwordx4"
                                                                       : "global_load_b128");
      }
    }
  }

  // The largest tile needs the most registers. It comes with a repack and a split of K if it can.
  void add_largest(const Type& type, const GemmCase& x) {
    const plan::Problem problem = ops::problem_of(args_of(x));
    const auto demand = [](const plan::Candidate& candidate) {
      const plan::Config& config = candidate.config;
      return std::tuple(config.tile_m * config.tile_n, config.repack, config.stream);
    };
    add(type, problem, std::ranges::max(rank(problem, card_), {}, demand).config);
  }

  template <size_t Count>
  void add_features(size_t row, const std::array<Feature, Count>& choices) {
    for (size_t i = 0; i < Count; ++i) {
      if (i != (row + column_) % Count && environment("TEGULA_TEST_ALL") != "1") continue;
      GemmCase x = product_of(types.at(row));
      choices[i](x);
      add_largest(types.at(row), x);
    }
  }

  // They have no matrix instructions to look for. Each architecture takes another type.
  void add_narrow(std::string_view family, std::array<int, 4> first) {
    plan::DeviceDescription card = card_;
    card.allows_untried_code = true;
    for (const auto& [batch, m, n, k] : {first, {1, 3, 5, 900000}}) {
      const Type& type = types.at((2 * column_ + batch) % types.size());
      const plan::Problem problem = ops::problem_of(args_of({.m = m,
                                                             .n = n,
                                                             .k = k,
                                                             .batch = batch,
                                                             .input = type.input,
                                                             .output = type.output,
                                                             .precision = type.precision}));
      const auto is_wanted = [&](const plan::Candidate& x) {
        return x.config.family().name() == family;
      };
      const std::vector<plan::Candidate> ranked = rank(problem, card);
      const plan::Config& config =
          ranked.at(std::ranges::find_if(ranked, is_wanted) - ranked.begin()).config;
      for (const runtime::KernelSource& source : ops::kernel_sources(problem, config))
        listed_.push_back({fmt::format("{}: {}", source.entry, to_string(problem)), source});
    }
  }

  // Each architecture takes another format. Totals and a gather have kernels of their own too.
  void add_packed() {
    using kernels::Term;
    constexpr auto packings = std::to_array<Packing>({{WeightFormat::int4, 64, bf16, true, true},
                                                      {WeightFormat::mxfp4, 32, u8},
                                                      {WeightFormat::e4m3, 64, f32},
                                                      {WeightFormat::nvfp4, 16, e4m3},
                                                      {WeightFormat::int8, 16, f32, true}});
    const plan::Problem problem = {.m = 1000,
                                   .n = 1024,
                                   .k = 4096,
                                   .b_format = {.stored = bf16, .packing = packings.at(column_)}};
    const plan::Problem totalled = {.m = 16,
                                    .n = 1024,
                                    .k = 64,
                                    .a = {.aligned = false},
                                    .epilogue = {{Term::acc}, {Term::row_sum}},
                                    .gathers_a = true};
    for (const plan::Problem& one : {problem, totalled})
      add(types[0], one, rank(one, card_).front().config);
    for (const char* type : {"Pack<FromFloats>", "Pack<FromParts>", "Unpack"})
      listed_.push_back({type, ops::conversion_source(problem.packing(), type)});
  }

  void add_examples() {
    const auto tiles = [&](const char* file, const char* function, const Type* type = nullptr) {
      listed_.push_back(kernel_in(fmt::format("examples/tiles/{}.cu", file),
                                  fmt::format("tegula::tile::entry<&{}>", function)));
      if (type != nullptr) listed_.back().instructions = {type->instructions.at(column_)};
    };
    const auto& [on_bf16, on_f16, on_f32] = std::tie(types[0], types[1], types[2]);
    tiles("vector_add", "vector_add<float, 2048>");
    tiles("transpose", "transpose_matrix<half_t, 64, 128>");
    tiles("layer_norm", "layer_norm<half_t, 2, 4096>");
    tiles("softmax", "softmax<float, 1, 4096>");
    tiles("running_sum", "running_sum<float, 1, 4096>");
    tiles("grouped_gemm", "grouped_gemm<bfloat16_t, 128, 128, 32>", &on_bf16);
    tiles("attention", "attention<bfloat16_t, 64, 64, 64>", &on_bf16);
    tiles("linear_silu", "linear_silu<bfloat16_t, 128, 128, 64>", &on_bf16);
    tiles("batched_gemm", "batched_gemm<half_t, 1, 128, 128, 64>", &on_f16);
    listed_.push_back(kernel_in("examples/fragments/gemm.cu", "gemm",
                                {card_.warp_size == 64 ? "v_mfma_f32_" : "v_wmma_f32_"}));

    // examples/builder.cpp
    const plan::Problem built =
        ops::problem_of(args_of({.m = 1024, .n = 2048, .k = 64, .input = f32, .output = f32}));
    add(on_f32, built, rank(built, card_).front().config);
  }

  const plan::DeviceDescription& card_;
  size_t column_;
  std::vector<ListedKernel> listed_;
};

}  // namespace

ListedKernel kernel_in(const std::string& path, const std::string& entry,
                       std::vector<std::string> instructions) {
  return {entry,
          {.text = read_file(path, size_t{1} << 20), .entry = entry, .file_name = path},
          std::move(instructions)};
}

std::vector<ListedKernel> kernels_to_compile(const plan::DeviceDescription& card) {
  return Lister(card).all();
}

}  // namespace tegula::test
