#include "tools/verify/isolation.hpp"

#include <memory>

#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "tools/verify/child.hpp"

namespace tegula::tools {
namespace {

using nlohmann::json;

// A child sends signs of life, then its list, and then each check's remark. An error ends it, since
// after a fault its GPU context is of no use.
void serve(const MakeChecklist& make, size_t first, const Child::Send& send_line) {
  const auto send = [&](const json& message) {
    send_line(message.dump(-1, ' ', false, json::error_handler_t::replace));
  };
  try {
    const Checklist list = make([&](size_t, size_t) { send(nullptr); });
    json names = json::array();
    for (const Check& check : list.checks) names.push_back(json::array({check.family, check.name}));
    send({{"facts", list.facts}, {"names", names}});
    for (size_t i = first; i < list.checks.size(); ++i) send({{"remark", list.checks[i].run()}});
  } catch (const std::exception& exception) {
    const auto* error = dynamic_cast<const Error*>(&exception);
    send({{"error", exception.what()},
          {"code", error != nullptr ? error->code() : ErrorCode::device_fault}});
  }
}

// Passes over signs of life. Throws the child's error, or one for its silence.
json next_message(Child& child, double seconds) {
  while (const std::optional<std::string> line = child.receive(seconds)) {
    json message = json::parse(*line);
    if (message.contains("error"))
      fail(message["code"].get<ErrorCode>(), "{}", message["error"].get<std::string>());
    if (!message.is_null()) return message;
  }
  fail(ErrorCode::device_fault, "it did not end within the time limit of {} s.", seconds);
}

}  // namespace

Findings run_isolated(const MakeChecklist& make, double seconds,
                      const std::function<void(const CheckResult&)>& on_result) {
  Findings findings;
  std::unique_ptr<Child> child;
  const auto start_child = [&] {
    child = std::make_unique<Child>(
        [&](const Child::Send& send) { serve(make, findings.results.size(), send); });
    return next_message(*child, seconds);
  };

  const json list = start_child();
  list.at("facts").get_to(findings.facts);
  for (const json& name : list.at("names")) {
    CheckResult result = {name.at(0), name.at(1)};
    try {
      if (!child) start_child();
      result.remark = next_message(*child, seconds).at("remark");
      result.passed = true;
    } catch (const Error& error) {
      result.remark = error.what();
      child.reset();
    }
    on_result(findings.results.emplace_back(result));
  }
  return findings;
}

}  // namespace tegula::tools
