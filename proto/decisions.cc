#include "proto/decisions.h"

#include "core/base/status.h"
#include "core/problem/problem.h"
#include "proto/conversions.h"

namespace skud {

void ToProto(const Decision& decision, v1::Plan& proto) {
  ToProto(LaunchPlan{.problem = decision.problem,
                     .key = ToString(decision.key),
                     .environment = decision.environment,
                     .sku = decision.sku,
                     .variant = decision.variant.name(),
                     .source = decision.source(),
                     .provisional = decision.provisional,
                     .time_us = decision.time_us,
                     .bandwidth_share = decision.BandwidthShare(decision.time_us),
                     .workspace_bytes = decision.workspace_bytes},
          proto);
}

absl::StatusOr<Decision> ReadListedPlan(const v1::Plan& proto) {
  Decision decision{.environment = {proto.environment().kernels(), proto.environment().compiler()},
                    .problem = proto.problem(),
                    .workspace_bytes = proto.workspace_bytes(),
                    .provisional = proto.provisional(),
                    .measured_here = false};
  SKUD_RETURN_IF_ERROR(CheckEnvironment(decision.environment));
  SKUD_ASSIGN_OR_RETURN(decision.key, ParseKey(proto.key(), proto.sku().op()));
  SKUD_ASSIGN_OR_RETURN(decision.variant, ParseVariant(proto.variant()));
  const KernelSku sku = FromProto(proto.sku());
  const PrecisionGuarantee& guarantee = sku.precision_guarantee;
  if (!IsKnown(sku.backend) || !IsKnown(guarantee.math_precision) ||
      !IsKnown(guarantee.accumulator)) {
    return Invalid("its SKU has a value that this release does not know: ", ToString(sku));
  }
  decision.sku = MakeSku(decision.key, sku.backend, guarantee);
  return decision;
}

void ToProto(const Decision& decision, const Trial& trial, v1::Trial& proto) {
  proto.set_variant(trial.variant);
  proto.set_outcome(static_cast<v1::Outcome>(trial.outcome));
  proto.set_time_us(trial.time_us);
  proto.set_spread(trial.spread);
  proto.set_samples(trial.samples);
  proto.set_error(trial.error);
  proto.set_bandwidth_share(decision.BandwidthShare(trial.time_us));
  proto.set_workspace_bytes(trial.workspace_bytes);
  proto.set_detail(trial.detail);
}

absl::StatusOr<Filter> FromProto(const v1::Filter& proto) {
  Filter filter;
  if (!proto.category().empty()) {
    SKUD_ASSIGN_OR_RETURN(filter.category, ParseName<Category>("category", proto.category()));
  }
  if (!proto.element().empty()) {
    SKUD_ASSIGN_OR_RETURN(filter.element, ParseElement(proto.element()));
  }
  if (!proto.arch().empty()) {
    SKUD_ASSIGN_OR_RETURN(filter.arch, ParseArch(proto.arch()));
  }
  if (!proto.backend().empty()) {
    SKUD_ASSIGN_OR_RETURN(filter.backend, ParseName<Backend>("backend", proto.backend()));
  }
  if (!proto.op().empty()) filter.op_name = OpName(proto.op());
  if (!proto.key().empty()) filter.key = proto.key();
  if (proto.provisional()) filter.provisional = true;
  if (proto.pinned()) filter.environment = AnyEnvironment();
  return filter;
}

absl::Status ListAsProtos(const ListPage& list, bool with_races, const SendListing& send) {
  // Problems may be long, and a message must stay well under gRPC's limit.
  size_t bytes = 0;
  v1::ListResponse response;
  for (std::optional<std::string> from = ""; from;) {
    SKUD_ASSIGN_OR_RETURN(const Page page, list({*from, with_races}));
    response.set_skipped(response.skipped() + page.skipped);
    for (const Decision& decision : page.decisions) {
      v1::Plan& plan = *response.add_plans();
      ToProto(decision, plan);
      bytes += plan.ByteSizeLong();
      if (with_races) {
        v1::Race& race = *response.add_races();
        race.set_default_time_us(decision.default_time_us);
        for (const Trial& trial : decision.trials) ToProto(decision, trial, *race.add_trials());
        bytes += race.ByteSizeLong();
      }
      if (bytes < kChunkBytes) continue;
      SKUD_RETURN_IF_ERROR(send(response));
      response.Clear();
      bytes = 0;
    }
    from = page.next;
  }
  return send(response);
}

}  // namespace skud
