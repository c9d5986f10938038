#include "db/rows.h"

#include <algorithm>

#include "core/status.h"
#include "core/text.h"

namespace skud {
namespace {

constexpr char kTimeFormat[] = "%Y-%m-%dT%H:%M:%SZ";

template <typename E>
SqlValue NameOrNull(std::optional<E> value) {
  return value ? SqlValue(Name(*value)) : SqlValue();
}

template <typename E>
absl::Status Read(const SqlRow& row, const char* column, E& value) {
  SKUD_ASSIGN_OR_RETURN(value, ParseName<E>(column, row.Text(column)));
  return absl::OkStatus();
}

template <typename E>
absl::Status Read(const SqlRow& row, const char* column, std::optional<E>& value) {
  return row.Text(column).empty() ? absl::OkStatus() : Read(row, column, value.emplace());
}

absl::StatusOr<Key> ReadKey(const SqlRow& row) {
  Key key{.op = static_cast<uint16_t>(row.Integer("op")),
          .op_name = row.Text("op_name"),
          .device_model = row.Text("device_model"),
          .contract = row.Text("contract"),
          .structure = row.Text("structure")};
  SKUD_RETURN_IF_ERROR(Read(row, "category", key.category));
  SKUD_RETURN_IF_ERROR(Read(row, "element", key.element));
  SKUD_RETURN_IF_ERROR(Read(row, "aux_element", key.aux_element));
  SKUD_RETURN_IF_ERROR(Read(row, "layout", key.layout));
  SKUD_RETURN_IF_ERROR(Read(row, "epilogue", key.epilogue));
  SKUD_ASSIGN_OR_RETURN(key.arch, ParseArch(row.Text("arch")));
  SKUD_ASSIGN_OR_RETURN(key.extents, ParseIntegers(row.Text("extents"), 'x'));
  return key;
}

}  // namespace

Columns ColumnsOf(const Decision& decision) {
  const Key& key = decision.key;
  const PrecisionGuarantee& guarantee = decision.sku.precision_guarantee;
  return {{"key", ToString(key)},
          {"category", Name(key.category)},
          {"op", int64_t{key.op}},
          {"op_name", key.op_name},
          {"element", Name(key.element)},
          {"aux_element", NameOrNull(key.aux_element)},
          {"layout", NameOrNull(key.layout)},
          {"epilogue", NameOrNull(key.epilogue)},
          {"arch", Name(key.arch)},
          {"device_model", key.device_model},
          {"contract", key.contract},
          {"structure", key.structure},
          {"extents", ShapeText(key.extents)},
          {"kernels", decision.environment.kernels},
          {"compiler", decision.environment.compiler},
          {"driver", decision.driver},
          {"backend", Name(decision.sku.backend)},
          {"math_precision", Name(guarantee.math_precision)},
          {"accumulator", Name(guarantee.accumulator)},
          {"bit_stable_on_same_hardware", int64_t{guarantee.bit_stable_on_same_hardware}},
          {"deterministic", int64_t{guarantee.deterministic}},
          {"variant", decision.variant.name()},
          {"workspace_bytes", decision.workspace_bytes},
          {"problem", decision.problem},
          {"time_us", decision.time_us},
          {"bytes_moved", decision.bytes_moved},
          {"bandwidth_bytes_per_s", decision.bandwidth_bytes_per_s},
          {"provisional", int64_t{decision.provisional}},
          {"tuned_at", absl::FormatTime(kTimeFormat, decision.tuned_at, absl::UTCTimeZone())}};
}

absl::StatusOr<Decision> ReadDecision(const SqlRow& row) {
  Decision decision{.environment = {row.Text("kernels"), row.Text("compiler")},
                    .driver = row.Text("driver"),
                    .problem = row.Text("problem"),
                    .workspace_bytes = row.Integer("workspace_bytes"),
                    .time_us = row.Real("time_us"),
                    .bytes_moved = row.Integer("bytes_moved"),
                    .bandwidth_bytes_per_s = row.Real("bandwidth_bytes_per_s"),
                    .provisional = row.Integer("provisional") != 0};
  SKUD_ASSIGN_OR_RETURN(decision.key, ReadKey(row));
  SKUD_ASSIGN_OR_RETURN(decision.variant, ParseVariant(row.Text("variant")));
  Backend backend{};
  PrecisionGuarantee guarantee{
      .bit_stable_on_same_hardware = row.Integer("bit_stable_on_same_hardware") != 0,
      .deterministic = row.Integer("deterministic") != 0};
  SKUD_RETURN_IF_ERROR(Read(row, "backend", backend));
  SKUD_RETURN_IF_ERROR(Read(row, "math_precision", guarantee.math_precision));
  SKUD_RETURN_IF_ERROR(Read(row, "accumulator", guarantee.accumulator));
  decision.sku = MakeSku(decision.key, backend, guarantee);
  if (!absl::ParseTime(kTimeFormat, row.Text("tuned_at"), &decision.tuned_at, nullptr)) {
    return Invalid("tuned_at ", Quoted(row.Text("tuned_at")), " is not a time");
  }
  return decision;
}

Columns ColumnsOf(const Trial& trial) {
  return {{"variant", trial.variant},
          {"outcome", NameOf(trial.outcome)},
          {"time_us", trial.time_us},
          {"spread", trial.spread},
          {"samples", int64_t{trial.samples}},
          {"error", trial.error},
          {"workspace_bytes", trial.workspace_bytes},
          {"detail", trial.detail}};
}

absl::StatusOr<Trial> ReadTrial(const SqlRow& row) {
  Trial trial{.variant = row.Text("variant"),
              .time_us = row.Real("time_us"),
              .spread = row.Real("spread"),
              .samples = static_cast<int>(row.Integer("samples")),
              .error = row.Real("error"),
              .workspace_bytes = row.Integer("workspace_bytes"),
              .detail = row.Text("detail")};
  SKUD_RETURN_IF_ERROR(Read(row, "outcome", trial.outcome));
  return trial;
}

}  // namespace skud
