#include "kernels/user/family.h"

#include "absl/strings/str_join.h"
#include "core/base/arithmetic.h"
#include "kernels/common/cuda/kernel_builder.h"
#include "kernels/user/space.h"
#include "kernels/user/user_op.h"

namespace skud {

namespace {

std::vector<Argument> ArgumentsOf(const Call& call) {
  std::vector<Argument> arguments;
  arguments.reserve(call.tensors.size() + SymbolsOf(call).size());
  for (int slot = 0; slot < std::ssize(call.tensors); ++slot)
    arguments.push_back({Type::Pointer(Type::Scalar(call.view(slot).element)), {{.slot = slot}}});
  for (const int64_t symbol : SymbolsOf(call))
    arguments.push_back({Type::Scalar(Element::kI64), {{symbol}}});
  return arguments;
}

std::string AddUsersSource(Recipe& recipe, const Task& task, std::string text, bool is_exact) {
  return AddSource(recipe, task,
                   {std::move(text), &UserOpOf(task.call).headers.For(task.device.is_gpu()),
                    is_exact ? Dialect::kUsersExact : Dialect::kUsers, task.call.op});
}

GpuKernel LaunchOnGpu(const Task& task, const Point& point) {
  const Definition::Kernel& kernel = KernelOf(task);
  GpuKernel launch{.entry = UserOpOf(task.call).definition.entry,
                   .arguments = ArgumentsOf(task.call)};
  for (size_t d = 0; d < kernel.grid.size(); ++d)
    launch.grid[d] = static_cast<int64_t>(ValueAt(kernel.grid[d], task, point));
  for (size_t d = 0; d < kernel.block.size(); ++d)
    launch.block[d] = static_cast<int>(ValueAt(kernel.block[d], task, point));
  if (kernel.shared_bytes) {
    launch.shared = Type::DynamicArray(Type::Scalar(Element::kU8));
    launch.shared_length = static_cast<int>(ValueAt(*kernel.shared_bytes, task, point));
  }
  return launch;
}

void AppendGuards(Recipe& recipe, const Task& task) {
  constexpr int kThreads = 256;
  static const SourceSet sources = SourcesOf({"kernels/user/cuda/guard.cuh"});
  for (int slot = 0; slot < task.call.operand_count(); ++slot) {
    const Tensor& tensor = task.call.tensors[slot];
    const int64_t count = tensor.view.elements();
    if (!tensor.index_limit || count == 0) continue;
    KernelBuilder kernel(task, "guard", sources, /*dependent_launch=*/false);
    const Type i64 = Type::Scalar(Element::kI64);
    const std::vector<std::string> arguments{
        kernel.Add("indices", Type::Pointer(Type::Scalar(tensor.view.element)), {{.slot = slot}}),
        kernel.Add("count", i64, {{count}}), kernel.Add("least", i64, {{tensor.index_least}}),
        kernel.Add("limit", i64, {{*tensor.index_limit}}), kernel.Alarm()};
    kernel.AppendTo(recipe, std::min(CeilDiv(count, kThreads), int64_t{8} * task.device.processors),
                    kThreads, absl::StrCat("Guard(", absl::StrJoin(arguments, ", "), ")"));
  }
}

class UserKernels final : public Family {
 public:
  // Each op brings its own source.
  UserKernels() : Family(kUserFamily, {}) {}

  VariantSpace SpaceOf(const Task& task) const override {
    if (!task.device.is_gpu() && !task.device.has_host_kernels()) return {};
    return {.grid = UserSpace(task)};
  }

  // Nothing is known of how its kernels treat other sizes.
  std::string ScopeOf(const Task& task) const override { return ShapeText(task.key.extents); }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const UserOp& user = UserOpOf(task.call);
    const Definition::Kernel& kernel = KernelOf(task);
    const Point point = Space{kUserFamily, kernel.parameters}.Nearest(variant);
    const bool is_gpu = task.device.is_gpu();
    Recipe recipe{.backend = is_gpu ? Backend::kBespoke : Backend::kCpu};
    if (is_gpu) AppendGuards(recipe, task);
    recipe.guarantee = DeriveGuarantee(task.call.element, task.math(), {});
    recipe.guarantee.deterministic = recipe.guarantee.bit_stable_on_same_hardware =
        kernel.deterministic;
    const std::string binary = AddUsersSource(
        recipe, task,
        (is_gpu ? CudaSource : HostSource)(user.definition, user.source.files,
                                           ChosenElementOf(task.call), kernel.source.path, variant),
        /*is_exact=*/task.call.is_bit_stable());
    if (is_gpu) {
      GpuKernel launch = LaunchOnGpu(task, point);
      launch.binary = binary;
      recipe.program.steps.emplace_back(std::move(launch));
    } else {
      const auto tasks = static_cast<int64_t>(ValueAt(kernel.grid[0], task, point));
      recipe.program.steps = {HostKernel{binary, kUserHostEntry, tasks, 0, ArgumentsOf(task.call)}};
    }
    return recipe;
  }
};

}  // namespace

const Family& UserFamily() {
  static const UserKernels family;
  return family;
}

Recipe ReferenceRecipe(Task task, const DeviceInfo& cpu) {
  task.device = cpu;
  Recipe recipe;
  const std::string binary =
      AddUsersSource(recipe, task,
                     ReferenceSource(UserOpOf(task.call).definition,
                                     UserOpOf(task.call).source.files, ChosenElementOf(task.call)),
                     /*is_exact=*/true);
  recipe.program.steps = {HostKernel{binary, kUserHostEntry, 1, 0, ArgumentsOf(task.call)}};
  return recipe;
}

}  // namespace skud
