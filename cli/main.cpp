// The flags of every subcommand. CLI11 is slow to compile, so no other file includes it.
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <string>
#include <utility>

#include <CLI/CLI.hpp>

#include <tegula/error.hpp>

#include "commands.hpp"
#include "inputs.hpp"
#include "output.hpp"

namespace tegula::cli {
namespace {

// A whole number, read as in a shape file. CLI11 would take 010 for eight.
template <class Count>
CLI::Option* add_count(CLI::App& command, const char* name, Count& count, const char* description,
                       int least = 0) {
  return command.add_option(name, count, description)->transform([=](const std::string& text) {
    return std::to_string(tools::parse_count(name, text, least));
  });
}

// A subcommand, and the flags that it will pass to `run`.
template <class Flags>
std::pair<CLI::App&, Flags&> add_command(CLI::App& app, int& status, const char* name,
                                         int (*run)(const Flags&), const char* description) {
  const auto flags = std::make_shared<Flags>();
  CLI::App* const command = app.add_subcommand(name, description);
  command->callback([&status, run, flags] { status = run(*flags); });
  return {*command, *flags};
}

void add_device(CLI::App& command, std::string& device) {
  command.add_option("--device", device, "cuda:0, cpu, emulated:sm_90a, ...; see `tegula info`");
}

void add_arch(CLI::App& command, std::string& arch) {
  command.add_option("--arch", arch, "A card that need not be here: h100, h200, sm_80, ...")
      ->excludes("--device");
}

// All of a product but M, N and K.
void add_product_details(CLI::App& command, ProductFlags& flags) {
  add_count(command, "--batch", flags.batch, "Number of products");
  for (const tools::Field& field : tools::shape_fields()) {
    std::string& text = flags.fields[field.name] = field.fallback;
    if (field.is_switch) {
      command.add_flag(flag_of(field), text, field.help);
    } else {
      command.add_option(flag_of(field), text, field.help);
    }
  }
  add_device(command, flags.device);
}

void add_product(CLI::App& command, ProductFlags& flags) {
  add_count(command, "--m", flags.m, "Rows of A and D")->required()->default_str("");
  add_count(command, "--n", flags.n, "Columns of B and D")->required()->default_str("");
  add_count(command, "--k", flags.k, "Columns of A and rows of B")->required()->default_str("");
  add_product_details(command, flags);
}

void add_config(CLI::App& command, ProductFlags& flags) {
  command.add_option("--config", flags.config, "Use this line of `tegula explain --all`");
}

CLI::Option* add_shape_file(CLI::App& command, SuiteFlags& flags) {
  return command.add_option("FILE", flags.file, "A shape file, such as bench/shapes.csv")
      ->check(CLI::Validator(CLI::ExistingFile).description(""));
}

void add_suite(CLI::App& command, SuiteFlags& flags) {
  auto* const source = command.add_option_group("Shapes");
  add_shape_file(*source, flags);
  auto* const random =
      add_count(*source, "--random", flags.random, "Draw so many shapes in place of a file", 1)
          ->default_str("");
  source->require_option(1);
  add_count(command, "--seed", flags.seed, "Of the random shapes")->needs(random);
  command.add_option("--family", flags.families, "Only these families, separated by commas")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--name", flags.names, "Only shapes whose name contains one of these")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--csv", flags.csv, "Write each measurement to this file as it is made");
  add_device(command, flags.device);
}

void add_round_ms(CLI::App& command, double& round_ms, const char* description) {
  const auto objection = [](const std::string& text) {
    // CLI::Range lets a NaN through.
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= 0.001 && value <= 10'000 ? "" : text + " is not from 0.001 to 10000";
  };
  command.add_option("--round-ms", round_ms, description)->check(objection);
}

void add_back_to_back(CLI::App& command, bool& back_to_back) {
  command.add_flag("--back-to-back", back_to_back, "Put no ordinary kernel between timed calls");
}

void add_info(CLI::App& app, int& status) {
  app.add_subcommand("info", "List the devices, compilers and cache folder")->callback([&status] {
    status = run_info();
  });
}

void add_gemm(CLI::App& app, int& status) {
  auto [command, flags] =
      add_command(app, status, "gemm", run_gemm, "Run, check and time one product");
  add_product(command, flags);
  add_config(command, flags);
}

void add_explain(CLI::App& app, int& status) {
  auto [command, flags] =
      add_command(app, status, "explain", run_explain, "Say how a product would run, and why");
  add_product(command, flags.product);
  add_config(command, flags.product);
  add_arch(command, flags.arch);
  command.add_flag("--all", flags.all, "List every configuration with its predicted time");
}

void add_bench(CLI::App& app, int& status) {
  auto [command, flags] =
      add_command(app, status, "bench", run_bench, "Race cuBLASLt on a file of shapes");
  add_suite(command, flags.suite);
  add_round_ms(command, flags.round_ms, "Length of a timed round, and of its lead-in");
  add_count(command, "--rounds", flags.rounds, "Rounds to take the median of", 1);
  command.add_flag("--serial", flags.serial, "Also time Tegula with dependent launch off");
  add_back_to_back(command, flags.back_to_back);
}

void add_latency(CLI::App& app, int& status) {
  auto [command, flags] = add_command(app, status, "latency", run_latency,
                                      "Time a product's compile, cache load and host calls");
  add_product(command, flags);
}

void add_tune(CLI::App& app, int& status) {
  auto [command, flags] = add_command(app, status, "tune", run_tune,
                                      "Measure and store the best configuration of each shape");
  add_suite(command, flags.suite);
  add_count(command, "--candidates", flags.options.candidates, "Configurations to try a shape", 1);
  add_round_ms(command, flags.options.round_ms, "How long to time each candidate");
  add_count(command, "--rounds", flags.options.rounds, "Rounds of the final race; 0 skips it");
  command.add_flag("--dry-run", flags.dry_run, "Store nothing");
  add_back_to_back(command, flags.options.back_to_back);
}

void add_warm(CLI::App& app, int& status) {
  auto [command, flags] =
      add_command(app, status, "warm", run_warm, "Compile every kernel that a workload needs");
  auto* const file = add_shape_file(command, flags.suite);
  auto* const n = add_count(command, "--n", flags.product.n, "Columns of B and D")->default_str("");
  auto* const k = add_count(command, "--k", flags.product.k, "Columns of A")->default_str("");
  command.add_option("--m", flags.m_range, "Rows of A and D, or a range such as 1:8192")
      ->needs(n, k);
  add_product_details(command, flags.product);
  for (const char* name : {"--m", "--n", "--k", "--batch"}) file->excludes(name);
  for (const tools::Field& field : tools::shape_fields()) file->excludes(flag_of(field));
  add_arch(command, flags.arch);
  command.add_option("--folder", flags.folder, "Where to put them; by default the cache folder");
  command.add_flag("--list", flags.list, "Only list them");
}

void add_cache(CLI::App& app, int& status) {
  auto [command, flags] =
      add_command(app, status, "cache", run_cache, "List, size or clear the compiled kernels");
  command.add_option("ACTION", flags.action, "Clearing keeps tuning results")
      ->check(CLI::IsMember({"list", "size", "clear"}));
  command.add_option("--folder", flags.folder, "By default the cache folder")
      ->check(CLI::Validator(CLI::ExistingDirectory).description(""));
}

void add_compile(CLI::App& app, int& status) {
  auto [command, flags] = add_command(app, status, "compile", run_compile,
                                      "Compile your kernels with no GPU, and say what they need");
  command.add_option("FILE", flags.file, "The source")->required();
  command.add_option("--arch", flags.arch, "sm_80, sm_90a, gfx942, ...")->required();
  command.add_option("-o,--output", flags.output, "Write the binary to this file");
  command.add_option("--entry", flags.entry, "One kernel, such as \"scale<float, 4>\"");
  command.add_option("-D,--define", flags.defines, "NAME or NAME=VALUE")->allow_extra_args(false);
}

void add_tma(CLI::App& app, int& status) {
  auto [command, flags] =
      add_command(app, status, "tma", run_tma, "Check a tensor map's arguments, and mend them");
  command.add_option("--dtype", flags.dtype, "u8, u16, f16, bf16, f32, tf32, ...")->required();
  command.add_option("--dims", flags.dims, "The tensor's extents, innermost first")->required();
  command.add_option("--strides", flags.strides, "In bytes, without the innermost dimension");
  command.add_option("--box", flags.box, "The extents of one copy")->required();
  command.add_option("--element-strides", flags.element_strides, "Steps; all 1 by default");
  command.add_option("--address", flags.address, "Of the tensor; only its alignment matters");
  command.add_option("--interleave", flags.interleave, "none, 16 or 32");
  command.add_option("--swizzle", flags.swizzle, "none, 32, 64 or 128");
  command.add_option("--oob-fill", flags.oob_fill, "zero or nan");
  command.add_flag("--run", flags.run, "Copy a box through the map, and check it");
  add_device(command, flags.device);
}

void add_verify(CLI::App& app, int& status) {
  auto [command, flags] = add_command(app, status, "verify", run_verify,
                                      "Check the kernels on a card, and write a report");
  add_device(command, flags.device);
  command.add_option("--family", flags.families, "Only these kernel families, separated by commas")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--report", flags.report, "Where to write the report");
  add_count(command, "--time-limit", flags.time_limit, "Seconds that one check may take", 1);
}

int run(int argc, char** argv) {
  CLI::App app("Fast matrix products on GPUs.", "tegula");
  app.set_version_flag("--version", "tegula " TEGULA_VERSION);
  app.require_subcommand(0, 1);
  app.option_defaults()->always_capture_default();
  int status = exit_fine;
  for (const auto add : {add_info, add_gemm, add_explain, add_bench, add_latency, add_tune,
                         add_warm, add_cache, add_compile, add_tma, add_verify}) {
    add(app, status);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? exit_fine : exit_usage;
  }
  if (app.get_subcommands().empty()) {
    note(app.help());
    return exit_usage;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw Error(ErrorCode::io, "cannot write to standard output.");
  }
  return status;
}

}  // namespace
}  // namespace tegula::cli

int main(int argc, char** argv) {
  namespace cli = tegula::cli;
  try {
    return cli::run(argc, argv);
  } catch (const std::exception& exception) {
    cli::note(std::string("tegula: ") + exception.what());
    const auto* error = dynamic_cast<const tegula::Error*>(&exception);
    const bool is_usage = error != nullptr && error->code() == tegula::ErrorCode::invalid_argument;
    return is_usage ? cli::exit_usage : cli::exit_failed;
  }
}
