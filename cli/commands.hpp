// The subcommands. main.cpp turns flags into these options; each function returns the exit status.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <tegula/tune.hpp>

namespace tegula::cli {

inline constexpr int exit_fine = 0;
inline constexpr int exit_failed = 1;
inline constexpr int exit_usage = 2;

// One product. Here and below, an empty text stands for the default.
struct ProductFlags {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t batch = 1;
  // By the names of tools::shape_fields().
  std::map<std::string, std::string> fields;
  std::string config;
  std::string device;
};

// Some rows of a shape file.
struct SuiteFlags {
  std::string file;
  // In place of a file: so many shapes, drawn from this seed.
  int64_t random = 0;
  int64_t seed = 0;
  std::vector<std::string> families;
  std::vector<std::string> names;
  std::string device;
  std::string csv;
};

struct ExplainFlags {
  ProductFlags product;
  std::string arch;
  bool all = false;
};

struct BenchFlags {
  SuiteFlags suite;
  double round_ms = 80;
  int rounds = 5;
  bool serial = false;
  bool back_to_back = false;
};

struct TuneFlags {
  SuiteFlags suite;
  TuneOptions options;
  bool dry_run = false;
};

struct WarmFlags {
  SuiteFlags suite;
  // In place of a file: this product, for each M of a range such as "1:8192".
  ProductFlags product;
  std::string m_range;
  std::string arch;
  std::string folder;
  bool list = false;
};

struct CacheFlags {
  std::string action = "list";
  std::string folder;
};

struct CompileFlags {
  std::string file;
  std::string arch;
  std::string output;
  std::string entry;
  std::vector<std::string> defines;
};

// The arguments of cuTensorMapEncodeTiled, with the innermost dimension first.
struct TmaFlags {
  std::string dtype;
  std::string address = "0";
  std::string dims;
  std::string strides;
  std::string box;
  std::string element_strides;
  std::string interleave = "none";
  std::string swizzle = "none";
  std::string oob_fill = "zero";
  bool run = false;
  std::string device;
};

struct VerifyFlags {
  std::string device;
  std::vector<std::string> families;  // of kernels
  std::string report = "tegula-verify.json";
  int time_limit = 120;  // seconds, for each check
};

int run_info();
int run_gemm(const ProductFlags& flags);
int run_explain(const ExplainFlags& flags);
int run_bench(const BenchFlags& flags);
int run_latency(const ProductFlags& flags);
int run_tune(const TuneFlags& flags);
int run_warm(const WarmFlags& flags);
int run_cache(const CacheFlags& flags);
int run_compile(const CompileFlags& flags);
int run_tma(const TmaFlags& flags);
int run_verify(const VerifyFlags& flags);

}  // namespace tegula::cli
