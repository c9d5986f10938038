#include "db/rows.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {
namespace {

constexpr char kTimeFormat[] = "%Y-%m-%dT%H:%M:%SZ";

template <typename E>
SqlValue NameOrNull(std::optional<E> value) {
  return value ? SqlValue(Name(*value)) : SqlValue();
}

template <typename E>
absl::Status Read(const Row& row, const char* column, E& value) {
  SKUD_ASSIGN_OR_RETURN(value, ParseName<E>(column, row.Text(column)));
  return absl::OkStatus();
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
          {"bit_stable_on_same_hardware", guarantee.bit_stable_on_same_hardware},
          {"deterministic", guarantee.deterministic},
          {"variant", decision.variant.name()},
          {"workspace_bytes", decision.workspace_bytes},
          {"problem", decision.problem},
          {"time_us", decision.time_us},
          {"default_time_us", decision.default_time_us},
          {"bytes_moved", decision.bytes_moved},
          {"bandwidth_bytes_per_s", decision.bandwidth_bytes_per_s},
          {"provisional", decision.provisional},
          {"tuned_at", absl::FormatTime(kTimeFormat, decision.tuned_at, absl::UTCTimeZone())},
          {"measured_here", decision.measured_here},
          {"fleet", decision.fleet},
          {"fleet_revision", decision.fleet_revision}};
}

absl::StatusOr<Decision> ReadDecision(const Row& row) {
  Decision decision{.environment = {row.Text("kernels"), row.Text("compiler")},
                    .driver = row.Text("driver"),
                    .problem = row.Text("problem"),
                    .workspace_bytes = row.Integer("workspace_bytes"),
                    .time_us = row.Real("time_us"),
                    .default_time_us = row.Real("default_time_us"),
                    .bytes_moved = row.Integer("bytes_moved"),
                    .bandwidth_bytes_per_s = row.Real("bandwidth_bytes_per_s"),
                    .provisional = row.Integer("provisional") != 0,
                    .measured_here = row.Integer("measured_here") != 0,
                    .fleet = row.Text("fleet"),
                    .fleet_revision = row.Integer("fleet_revision")};
  SKUD_ASSIGN_OR_RETURN(decision.key, ParseKey(row.Text("key"), row.Integer("op")));
  SKUD_ASSIGN_OR_RETURN(decision.variant, ParseVariant(row.Text("variant")));
  Backend backend{};
  PrecisionGuarantee guarantee{
      .bit_stable_on_same_hardware = row.Integer("bit_stable_on_same_hardware") != 0,
      .deterministic = row.Integer("deterministic") != 0};
  SKUD_RETURN_IF_ERROR(Read(row, "backend", backend));
  SKUD_RETURN_IF_ERROR(Read(row, "math_precision", guarantee.math_precision));
  SKUD_RETURN_IF_ERROR(Read(row, "accumulator", guarantee.accumulator));
  decision.sku = MakeSku(decision.key, backend, guarantee);
  const std::string time = row.Text("tuned_at");
  if (!time.empty() && !absl::ParseTime(absl::RFC3339_full, time, &decision.tuned_at, nullptr))
    return Invalid("tuned_at ", Quoted(time), " is not a time");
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

absl::StatusOr<Trial> ReadTrial(const Row& row) {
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

Columns ColumnsOf(const Filter& filter) {
  Columns columns;
  if (filter.category) columns.emplace_back("category", Name(*filter.category));
  if (filter.op_name) columns.emplace_back("op_name", *filter.op_name);
  if (filter.element) columns.emplace_back("element", Name(*filter.element));
  if (filter.arch) columns.emplace_back("arch", Name(*filter.arch));
  if (filter.backend) columns.emplace_back("backend", Name(*filter.backend));
  if (filter.key) columns.emplace_back("key", *filter.key);
  if (filter.provisional)
    columns.emplace_back("provisional", std::string(*filter.provisional ? "1" : "0"));
  if (filter.environment) {
    columns.emplace_back("kernels", filter.environment->kernels);
    columns.emplace_back("compiler", filter.environment->compiler);
  }
  return columns;
}

std::string PlaceOfRow(const Row& row) {
  return absl::StrCat(row.Text("key"), "\n", row.Text("kernels"), "\n", row.Text("compiler"));
}

std::array<std::string, 3> SplitPlace(const std::string& place) {
  std::vector<std::string> parts = absl::StrSplit(place, absl::MaxSplits('\n', 2));
  parts.resize(3);
  return {parts[0], parts[1], parts[2]};
}

}  // namespace skud
