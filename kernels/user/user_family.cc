#include "kernels/user/user_family.h"

#include "absl/strings/str_join.h"
#include "core/arithmetic.h"
#include "kernels/cuda/kernel_builder.h"
#include "kernels/user/user_op.h"
#include "kernels/user/user_space.h"

namespace skud {

const SourceSet& GuardSources();
const SourceSet& UserHostSources();

namespace {

std::vector<Argument> ArgumentsOf(const Call& call) {
  std::vector<Argument> arguments;
  arguments.reserve(call.tensors.size() + call.symbols.size());
  for (int slot = 0; slot < std::ssize(call.tensors); ++slot)
    arguments.push_back({Type::Pointer(Type::Scalar(call.view(slot).element)), {{.slot = slot}}});
  for (const int64_t symbol : call.symbols)
    arguments.push_back({Type::Scalar(Element::kI64), {{symbol}}});
  return arguments;
}

std::string AddUsersSource(Recipe& recipe, const Task& task, std::string text, bool is_exact) {
  return AddSource(recipe, task,
                   {std::move(text), &task.call.user->headers.For(task.device.is_gpu()),
                    is_exact ? Dialect::kUsersExact : Dialect::kUsers, task.call.user});
}

GpuKernel LaunchOnGpu(const Task& task, const Point& point) {
  const Definition::Kernel& kernel = KernelOf(task);
  const auto extent = [&](const std::vector<Calculation>& extents, size_t d) {
    return d < extents.size() ? static_cast<int>(ValueAt(extents[d], task, point)) : 1;
  };
  GpuKernel launch{.entry = task.call.user->definition.entry,
                   .blocks = extent(kernel.grid, 0),
                   .threads = extent(kernel.block, 0),
                   .arguments = ArgumentsOf(task.call),
                   .blocks_yz = {extent(kernel.grid, 1), extent(kernel.grid, 2)},
                   .threads_yz = {extent(kernel.block, 1), extent(kernel.block, 2)}};
  if (kernel.shared_bytes) {
    launch.shared = Type::DynamicArray(Type::Scalar(Element::kU8));
    launch.shared_length = static_cast<int>(ValueAt(*kernel.shared_bytes, task, point));
  }
  return launch;
}

void AppendGuards(Recipe& recipe, const Task& task) {
  constexpr int kThreads = 256;
  for (int slot = 0; slot < task.call.operand_count(); ++slot) {
    const Tensor& tensor = task.call.tensors[slot];
    const int64_t count = tensor.view.elements();
    if (!tensor.index_limit || count == 0) continue;
    KernelBuilder kernel(task, "guard", GuardSources(), /*dependent_launch=*/false);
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
  const char* name() const override { return kUserFamily; }
  const SourceSet& sources() const override { return UserHostSources(); }

  std::vector<Offer> Offers(const Task& task) const override {
    const std::optional<Space> space = SpaceOf(task, /*only_promising=*/false);
    const std::vector<Point> first = space ? space->Guesses(1) : std::vector<Point>();
    if (!space || first.empty()) return {};
    return {{space->VariantAt(first[0]), Promise::kFavourite}};
  }

  std::optional<Space> SpaceOf(const Task& task, bool /*only_promising*/) const override {
    if (!task.device.is_gpu() && task.device.host.compiler.empty()) return std::nullopt;
    return UserSpace(task);
  }

  // Nothing is known of how its kernels treat other sizes.
  std::string ScopeOf(const Task& task) const override { return ShapeText(task.key.extents); }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const UserOp& user = *task.call.user;
    const Definition::Kernel& kernel = KernelOf(task);
    const Point point = Space{kUserFamily, kernel.parameters}.Nearest(variant);
    const bool is_gpu = task.device.is_gpu();
    Recipe recipe{.backend = is_gpu ? Backend::kBespoke : Backend::kCpu};
    if (is_gpu) AppendGuards(recipe, task);
    recipe.guarantee = DeriveGuarantee(task.call.element, task.lowered.math, {});
    recipe.guarantee.deterministic = recipe.guarantee.bit_stable_on_same_hardware =
        kernel.deterministic;
    const std::string binary =
        AddUsersSource(recipe, task,
                       (is_gpu ? CudaSource : HostSource)(user.definition, user.files,
                                                          kernel.source.path, variant),
                       /*is_exact=*/task.call.problem.contract.bit_stable);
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
  const std::string binary = AddUsersSource(
      recipe, task, ReferenceSource(task.call.user->definition, task.call.user->files),
      /*is_exact=*/true);
  recipe.program.steps = {HostKernel{binary, kUserHostEntry, 1, 0, ArgumentsOf(task.call)}};
  return recipe;
}

}  // namespace skud
