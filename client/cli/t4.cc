#include "client/cli/t4.h"

#include "core/plan/variant.h"
#include "db/json_rows.h"

namespace skud {
namespace {

const char* InvalidityOf(v1::Outcome outcome) {
  switch (outcome) {
    case v1::OUTCOME_TIMED:
      return "correct";
    case v1::OUTCOME_UNBUILT:
      return "compile";
    case v1::OUTCOME_WRONG:
      return "correctness";
    case v1::OUTCOME_HUNG:
      return "timeout";
    default:
      return "runtime";
  }
}

JsonValue ConfigurationOf(const std::string& name, bool with_family) {
  const Variant variant = ParseVariant(name).value_or(Variant{name});
  JsonValue configuration = JsonValue::object();
  if (with_family) configuration["family"] = variant.family;
  for (const auto& [parameter, text] : variant.settings()) {
    const JsonValue number = JsonValue::parse(text, nullptr, /*allow_exceptions=*/false);
    configuration[parameter] = number.is_number() ? number : JsonValue(text);
  }
  return configuration;
}

JsonValue Measurement(const char* name, const JsonValue& value, const char* unit) {
  return {{"name", name}, {"value", value}, {"unit", unit}};
}

}  // namespace

std::string AsT4(const v1::ExplainResponse& explanation) {
  const bool is_built_in = explanation.plan().sku().category() != v1::CATEGORY_USER;
  JsonValue results = JsonValue::array();
  for (const v1::Trial& trial : explanation.trials()) {
    if (trial.outcome() == v1::OUTCOME_PRUNED) continue;
    const bool is_timed = trial.outcome() == v1::OUTCOME_TIMED;
    const double time_ms = trial.time_us() / 1e3;
    // As Kernel Tuner does, it gives a failure's time as a string.
    const JsonValue time = is_timed ? JsonValue(time_ms) : JsonValue(trial.detail());
    results.push_back(
        {{"timestamp", explanation.tuned_at()},
         {"configuration", ConfigurationOf(trial.variant(), is_built_in)},
         {"times", {{"runtimes", is_timed ? JsonValue::array({time_ms}) : JsonValue::array()}}},
         {"invalidity", InvalidityOf(trial.outcome())},
         {"correctness", is_timed ? 1 : 0},
         {"measurements",
          {Measurement("time", time, "ms"), Measurement("error", trial.error(), "")}},
         {"objectives", JsonValue::array({"time"})}});
  }
  const JsonValue all{{"schema_version", "1.0.0"}, {"results", results}};
  return all.dump(1, ' ', false, JsonValue::error_handler_t::replace) + "\n";
}

}  // namespace skud
