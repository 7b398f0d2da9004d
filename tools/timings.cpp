#include "tools/timings.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "ops/gemm/prepared.hpp"
#include "plan/cost/estimate.hpp"
#include "tools/csv.hpp"
#include "tools/shape_file.hpp"

namespace tegula::tools {
namespace {

void read_file_into(std::vector<Sweep>& sweeps, const std::filesystem::path& path,
                    const plan::DeviceDescription& device, bool is_brief) {
  const std::string text = read_file(path, largest_shape_file);
  std::string_view rest = text;
  const std::vector<std::string> headings = take_record(rest, ',');
  const size_t column = std::ranges::find(headings, "measured_us") - headings.begin();
  if (column == headings.size())
    fail(ErrorCode::io, "{} has no column measured_us.", path.string());
  const size_t first = sweeps.size();
  for (const Shape& shape : parse_shapes(text, path.string()).shapes) {
    const plan::Problem problem = ops::problem_of(model_of(shape));
    const std::string microseconds = take_record(rest, ',').at(column);
    const bool is_new = sweeps.size() == first || sweeps.back().problem != problem;
    if (is_new) sweeps.push_back({device, problem, is_brief});
    const plan::Config config = parse_config("config", shape.config);
    // A product's first round finds the card rested, and is too fast to count as sustained.
    if ((is_new && !is_brief) || microseconds.empty() || !why_not(config, problem, device).empty())
      continue;
    sweeps.back().configs.push_back(config);
    sweeps.back().seconds.push_back(std::stod(microseconds) / 1e6);
  }
}

}  // namespace

double Sweep::predicted(size_t index, const plan::Calibration& calibration) const {
  const plan::Estimate time = estimate(configs[index], problem, device, calibration);
  return is_brief ? time.unthrottled : time.seconds;
}

std::vector<Sweep> read_sweeps(const std::filesystem::path& folder, std::string_view kind) {
  const std::filesystem::directory_iterator files(folder);
  std::vector<Sweep> sweeps;
  for (const auto& path : std::set<std::filesystem::path>(begin(files), end(files))) {
    const std::string name = path.filename();
    if (!name.ends_with(fmt::format("-{}.csv", kind))) continue;
    read_file_into(sweeps, path, plan::describe_architecture(name.substr(0, name.find('-'))),
                   kind != "sustained");
  }
  std::erase_if(sweeps, [](const Sweep& sweep) { return sweep.configs.empty(); });
  return sweeps;
}

Score score(std::span<const Sweep> sweeps, const plan::Calibration& calibration) {
  Score result = {1, 1, 1};
  const double share = 1 / static_cast<double>(sweeps.size());
  for (const Sweep& sweep : sweeps) {
    std::pair<double, double> choice = {INFINITY, 0};
    for (size_t i = 0; i < sweep.configs.size(); ++i)
      choice = std::min(choice, {sweep.predicted(i, calibration), sweep.seconds[i]});
    const auto [predicted, measured] = choice;
    const double loss = measured / std::ranges::min(sweep.seconds);
    result.loss *= std::pow(loss, share);
    result.worst_loss = std::max(result.worst_loss, loss);
    result.error *= std::pow(std::max(predicted / measured, measured / predicted), share);
  }
  return result;
}

}  // namespace tegula::tools
