#include "core/problem.h"
#include "core/status.h"
#include "proto/conversions.h"
#include "skud/v1/service.pb.h"

namespace skud {
namespace {

void ToProto(const Step& step, v1::Step& proto) {
  proto.set_binary(step.binary);
  proto.set_entry(step.entry);
  proto.set_blocks(step.blocks);
  proto.set_threads(step.threads);
  if (step.shared) skud::ToProto(*step.shared, *proto.mutable_shared());
  proto.set_shared_length(step.shared_length);
  proto.set_dependent_launch(step.dependent_launch);
  for (const Argument& argument : step.arguments) {
    v1::Argument& into = *proto.add_arguments();
    skud::ToProto(argument.type, *into.mutable_type());
    for (const Word& word : argument.words) {
      into.add_values(word.value);
      into.add_slots(word.slot);
    }
  }
}

LaunchPlan Summarize(const Decision& decision) {
  return {.problem = decision.problem,
          .key = ToString(decision.key),
          .environment = decision.environment,
          .sku = decision.sku,
          .variant = decision.variant.name(),
          .source = PlanSource::kCache,
          .provisional = decision.provisional,
          .time_us = decision.time_us,
          .bandwidth_share = decision.BandwidthShare(decision.time_us),
          .workspace_bytes = decision.workspace_bytes};
}

}  // namespace

absl::StatusOr<Step> FromProto(const v1::Step& proto) {
  Step step{.binary = proto.binary(),
            .entry = proto.entry(),
            .blocks = proto.blocks(),
            .threads = proto.threads(),
            .shared_length = proto.shared_length(),
            .dependent_launch = proto.dependent_launch()};
  if (proto.has_shared()) {
    SKUD_ASSIGN_OR_RETURN(step.shared, FromProto(proto.shared()));
  }
  for (const v1::Argument& argument : proto.arguments()) {
    if (argument.values_size() != argument.slots_size()) {
      return Invalid("an argument has ", argument.values_size(), " values and ",
                     argument.slots_size(), " slots");
    }
    SKUD_ASSIGN_OR_RETURN(const Type type, FromProto(argument.type()));
    std::vector<Word>& words = step.arguments.emplace_back(Argument{type}).words;
    for (int i = 0; i < argument.values_size(); ++i)
      words.push_back({argument.values(i), argument.slots(i)});
  }
  return step;
}

void ToProto(const Tensor& tensor, v1::Tensor& proto) {
  proto.set_view(ToString(tensor.view));
  proto.set_written(tensor.written);
}

absl::StatusOr<Tensor> FromProto(const v1::Tensor& proto) {
  SKUD_ASSIGN_OR_RETURN(Operand view, ParseOperand(proto.view()));
  return Tensor{std::move(view), proto.written()};
}

void ToProto(const LaunchPlan& plan, v1::Plan& proto) {
  proto.set_problem(plan.problem);
  proto.set_key(plan.key);
  ToProto(plan.sku, *proto.mutable_sku());
  proto.set_variant(plan.variant);
  proto.set_source(static_cast<v1::PlanSource>(plan.source));
  proto.set_provisional(plan.provisional);
  proto.set_time_us(plan.time_us);
  proto.set_bandwidth_share(plan.bandwidth_share);
  proto.set_note(plan.note);
  proto.mutable_environment()->set_kernels(plan.environment.kernels);
  proto.mutable_environment()->set_compiler(plan.environment.compiler);
  proto.set_device(plan.device);
  for (const Tensor& tensor : plan.tensors) ToProto(tensor, *proto.add_tensors());
  proto.set_workspace_bytes(plan.workspace_bytes);
  for (const Step& step : plan.steps) ToProto(step, *proto.add_steps());
}

absl::Status ListAsProtos(Store& store, const Filter& filter,
                          const std::function<absl::Status(const v1::ListResponse&)>& send) {
  // Problems may be long, and a message must stay well under gRPC's limit.
  size_t bytes = 0;
  v1::ListResponse response;
  for (std::optional<std::string> from = ""; from;) {
    SKUD_ASSIGN_OR_RETURN(const Page page, store.List(filter, *from));
    response.set_skipped(response.skipped() + page.skipped);
    for (const Decision& decision : page.decisions) {
      v1::Plan& plan = *response.add_plans();
      ToProto(Summarize(decision), plan);
      bytes += plan.ByteSizeLong();
      if (bytes < kChunkBytes) continue;
      SKUD_RETURN_IF_ERROR(send(response));
      response.Clear();
      bytes = 0;
    }
    from = page.next;
  }
  return send(response);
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
  return filter;
}

}  // namespace skud
