#include "db/json_rows.h"

namespace skud {

const JsonValue* JsonRow::Find(absl::string_view column) const {
  const auto found = object_.find(std::string(column));
  return found == object_.end() || found->is_null() ? nullptr : &*found;
}

int64_t JsonRow::Integer(absl::string_view column) const {
  const JsonValue* value = Find(column);
  if (value == nullptr) return 0;
  // The library would also convert a float, whatever its size.
  return value->is_number_integer() ? value->get<int64_t>() : int64_t{value->get<bool>()};
}

double JsonRow::Real(absl::string_view column) const {
  const JsonValue* value = Find(column);
  return value != nullptr ? value->get<double>() : 0;
}

std::string JsonRow::Text(absl::string_view column) const {
  const JsonValue* value = Find(column);
  return value != nullptr ? value->get<std::string>() : "";
}

absl::StatusOr<JsonValue> ParseRow(absl::string_view text) {
  // Copying a value recurses, so an unbounded depth could overflow the stack.
  const auto is_shallow = [](int depth, JsonValue::parse_event_t, JsonValue&) { return depth < 5; };
  return Guarded([&]() -> absl::StatusOr<JsonValue> {
    return JsonValue::parse(text.begin(), text.end(), is_shallow);
  });
}

JsonValue ToJsonRow(const Columns& columns, std::span<const char* const> names) {
  JsonValue object = JsonValue::object();
  for (const char* name : names) object[name] = nullptr;
  for (const auto& [name, value] : columns) {
    if (!names.empty() && !object.contains(name)) continue;
    JsonValue& member = object[name];
    std::visit(
        [&]<typename T>(const T& held) {
          if constexpr (!std::is_same_v<T, std::monostate>) member = held;
        },
        value);
  }
  return object;
}

std::string Dump(const JsonValue& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, JsonValue::error_handler_t::replace);
}

absl::StatusOr<Decision> ReadForeignDecision(const JsonValue& object) {
  return Guarded([&]() -> absl::StatusOr<Decision> {
    SKUD_ASSIGN_OR_RETURN(Decision decision, ReadDecision(JsonRow(object)));
    SKUD_RETURN_IF_ERROR(CheckEnvironment(decision.environment));
    if (const auto trials = object.find("trials"); trials != object.end()) {
      for (const JsonValue& trial : *trials) {
        SKUD_ASSIGN_OR_RETURN(decision.trials.emplace_back(), ReadTrial(JsonRow(trial)));
      }
    }
    decision.driver.clear();
    decision.fleet.clear();
    decision.fleet_revision = 0;
    decision.measured_here = false;
    return decision;
  });
}

}  // namespace skud
