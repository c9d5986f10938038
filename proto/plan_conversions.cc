#include "core/base/status.h"
#include "proto/conversions.h"
#include "skud/v1/plan.pb.h"

namespace skud {
namespace {

void ToProto(const Matmul::Matrix& matrix, v1::Matmul::Matrix& proto) {
  proto.set_slot(matrix.pointer.slot);
  proto.set_displacement(matrix.pointer.value);
  proto.set_column_major(matrix.column_major);
  proto.set_leading(matrix.leading);
  proto.set_batch_stride(matrix.batch_stride);
  proto.set_alignment(matrix.alignment);
}

Matmul::Matrix ReadMatrix(const v1::Matmul::Matrix& proto) {
  return {{proto.displacement(), proto.slot()},
          proto.column_major(),
          proto.leading(),
          proto.batch_stride(),
          proto.alignment()};
}

void ToProto(const Matmul& matmul, v1::Step& step) {
  v1::Matmul& proto = *step.mutable_matmul();
  proto.set_element(static_cast<v1::Element>(matmul.element));
  proto.set_tensor_cores(matmul.tensor_cores);
  proto.set_batch(matmul.batch);
  proto.set_m(matmul.m);
  proto.set_n(matmul.n);
  proto.set_k(matmul.k);
  ToProto(matmul.a, *proto.mutable_a());
  ToProto(matmul.b, *proto.mutable_b());
  ToProto(matmul.out, *proto.mutable_out());
  ToProto(Matmul::Matrix{matmul.bias}, *proto.mutable_bias());
  proto.set_epilogue(static_cast<v1::Epilogue>(matmul.epilogue));
  proto.set_workspace_slot(matmul.workspace_slot);
  proto.set_workspace_bytes(matmul.workspace_bytes);
  proto.mutable_algorithm()->Add(matmul.algorithm.begin(), matmul.algorithm.end());
  proto.set_has_wide_output(matmul.has_wide_output);
}

Matmul ReadMatmul(const v1::Matmul& proto) {
  return {static_cast<Element>(proto.element()),
          proto.tensor_cores(),
          proto.batch(),
          proto.m(),
          proto.n(),
          proto.k(),
          ReadMatrix(proto.a()),
          ReadMatrix(proto.b()),
          ReadMatrix(proto.out()),
          ReadMatrix(proto.bias()).pointer,
          static_cast<Epilogue>(proto.epilogue()),
          proto.workspace_slot(),
          proto.workspace_bytes(),
          {proto.algorithm().begin(), proto.algorithm().end()},
          proto.has_wide_output()};
}

using ArgumentProtos = google::protobuf::RepeatedPtrField<v1::Argument>;

void ToProto(const std::vector<Argument>& arguments, ArgumentProtos& protos) {
  for (const Argument& argument : arguments) {
    v1::Argument& into = *protos.Add();
    skud::ToProto(argument.type, *into.mutable_type());
    for (const Word& word : argument.words) {
      into.add_values(word.value);
      into.add_slots(word.slot);
    }
  }
}

absl::StatusOr<std::vector<Argument>> ReadArguments(const ArgumentProtos& protos) {
  std::vector<Argument> arguments;
  for (const v1::Argument& argument : protos) {
    if (argument.values_size() != argument.slots_size()) {
      return Invalid("an argument has ", argument.values_size(), " values and ",
                     argument.slots_size(), " slots");
    }
    SKUD_ASSIGN_OR_RETURN(const Type type, FromProto(argument.type()));
    std::vector<Word>& words = arguments.emplace_back(Argument{type}).words;
    for (int i = 0; i < argument.values_size(); ++i)
      words.push_back({argument.values(i), argument.slots(i)});
  }
  return arguments;
}

void ToProto(const GpuKernel& kernel, v1::Step& proto) {
  proto.set_binary(kernel.binary);
  proto.set_entry(kernel.entry);
  proto.mutable_grid()->Add(kernel.grid.begin(), kernel.grid.end());
  proto.mutable_block()->Add(kernel.block.begin(), kernel.block.end());
  if (kernel.shared) skud::ToProto(*kernel.shared, *proto.mutable_shared());
  proto.set_shared_length(kernel.shared_length);
  proto.set_dependent_launch(kernel.dependent_launch);
  ToProto(kernel.arguments, *proto.mutable_arguments());
  if (kernel.alarm_argument) proto.set_alarm_argument(*kernel.alarm_argument);
}

absl::StatusOr<Step> ReadGpuKernel(const v1::Step& proto) {
  if (proto.grid_size() != 3 || proto.block_size() != 3)
    return Invalid("a step's grid and block must each have an x, a y and a z");
  GpuKernel kernel{.binary = proto.binary(),
                   .entry = proto.entry(),
                   .grid = {proto.grid(0), proto.grid(1), proto.grid(2)},
                   .block = {proto.block(0), proto.block(1), proto.block(2)},
                   .shared_length = proto.shared_length(),
                   .dependent_launch = proto.dependent_launch()};
  if (proto.has_alarm_argument()) {
    if (proto.alarm_argument() < 0 || proto.alarm_argument() >= proto.arguments_size())
      return Invalid("there is no argument ", proto.alarm_argument());
    kernel.alarm_argument = proto.alarm_argument();
  }
  if (proto.has_shared()) {
    SKUD_ASSIGN_OR_RETURN(kernel.shared, FromProto(proto.shared()));
  }
  SKUD_ASSIGN_OR_RETURN(kernel.arguments, ReadArguments(proto.arguments()));
  return kernel;
}

void ToProto(const HostKernel& kernel, v1::Step& step) {
  v1::HostKernel& proto = *step.mutable_host();
  proto.set_binary(kernel.binary);
  proto.set_entry(kernel.entry);
  proto.set_tasks(kernel.tasks);
  proto.set_scratch_bytes(kernel.scratch_bytes);
  ToProto(kernel.arguments, *proto.mutable_arguments());
}

absl::StatusOr<Step> ReadHostKernel(const v1::HostKernel& proto) {
  HostKernel kernel{proto.binary(), proto.entry(), proto.tasks(), proto.scratch_bytes()};
  SKUD_ASSIGN_OR_RETURN(kernel.arguments, ReadArguments(proto.arguments()));
  return kernel;
}

absl::StatusOr<std::vector<Step>> ReadSteps(
    const google::protobuf::RepeatedPtrField<v1::Step>& protos) {
  std::vector<Step> steps;
  for (const v1::Step& step : protos) {
    SKUD_ASSIGN_OR_RETURN(steps.emplace_back(), FromProto(step));
  }
  return steps;
}

}  // namespace

void ToProto(const Step& step, v1::Step& proto) {
  std::visit([&](const auto& kind) { ToProto(kind, proto); }, step);
}

absl::StatusOr<Step> FromProto(const v1::Step& proto) {
  if (proto.has_matmul()) return ReadMatmul(proto.matmul());
  return proto.has_host() ? ReadHostKernel(proto.host()) : ReadGpuKernel(proto);
}

void ToProto(const Tensor& tensor, v1::Tensor& proto) {
  proto.set_view(ToString(tensor.view));
  proto.set_written(tensor.written);
  if (tensor.index_limit) proto.set_index_limit(*tensor.index_limit);
  if (tensor.index_least != 0) proto.set_index_least(tensor.index_least);
  proto.set_is_constant(tensor.is_constant);
}

absl::StatusOr<Tensor> FromProto(const v1::Tensor& proto) {
  SKUD_ASSIGN_OR_RETURN(Operand view, ParseOperand(proto.view()));
  return Tensor{std::move(view), proto.written(),
                proto.has_index_limit() ? std::optional(proto.index_limit()) : std::nullopt,
                proto.index_least(), proto.is_constant()};
}

absl::StatusOr<std::vector<Step>> StepsOf(const v1::Plan& proto) {
  return ReadSteps(proto.steps());
}

absl::StatusOr<Preparation> FromProto(const v1::Preparation& proto) {
  Preparation preparation{proto.operand(), proto.form(), proto.bytes()};
  SKUD_ASSIGN_OR_RETURN(preparation.steps, ReadSteps(proto.steps()));
  SKUD_ASSIGN_OR_RETURN(preparation.undo, ReadSteps(proto.undo()));
  return preparation;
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
  for (const Preparation& preparation : plan.preparations) {
    v1::Preparation& into = *proto.add_preparations();
    into.set_operand(preparation.operand);
    into.set_form(preparation.form);
    into.set_bytes(preparation.bytes);
    for (const Step& step : preparation.steps) ToProto(step, *into.add_steps());
    for (const Step& step : preparation.undo) ToProto(step, *into.add_undo());
  }
}

}  // namespace skud
