#include "kernels/common/plain_family.h"

#include <algorithm>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/common/cpu/host_builder.h"
#include "kernels/common/cuda/kernel_builder.h"

namespace skud {
namespace {

constexpr char kVectorsHeader[] = "kernels/common/cpu/vector.simd.h";

void CopyParameters(const KernelParameters& from, KernelParameters& to) {
  for (size_t i = 0; i < from.parameters().size(); ++i)
    to.Add(from.parameters()[i].name, from.parameters()[i].type, from.arguments()[i].words);
}

}  // namespace

PlainFamily::PlainFamily(const char* header, Declare declare, bool is_for_gpu,
                         std::vector<const Family*> rivals)
    : Family("plain",
             SourcesOf({header, is_for_gpu ? "kernels/common/cuda/plain.cuh" : kVectorsHeader})),
      header_(header),
      declare_(declare),
      rivals_(std::move(rivals)) {}

VariantSpace PlainFamily::SpaceOf(const Task& task) const {
  constexpr double kMostQuickWork = 1 << 20;
  const bool is_gpu = task.device.is_gpu();
  Offer offer{.variant = {name(), {{is_gpu ? "t" : "g", is_gpu ? 128 : 16}}}, .plain = true};
  if (std::ranges::any_of(
          rivals_, [&](const Family* rival) { return !rival->SpaceOf(task).seeds.empty(); })) {
    offer.prior = Prior::kLastResort;
    offer.pruned =
        absl::StrCat(is_gpu ? "tensor cores" : "the vector kernels", " are many times faster");
    offer.listed = !task.call.is_bit_stable();
    offer.plain = offer.listed && (is_gpu || task.work() <= kMostQuickWork);
  }
  return {{offer}};
}

Recipe PlainFamily::Build(const Task& task, const Variant& variant) const {
  KernelParameters parameters(Element::kI64);
  const PlainKernel plain = declare_(task, parameters);
  Recipe recipe;
  if (!task.device.is_gpu()) {
    HostBuilder kernel(task, *this, variant);
    CopyParameters(parameters, kernel);
    kernel.Define(plain.definitions);
    kernel.AppendTo(recipe, {kVectorsHeader, header_},
                    absl::Substitute("for (; begin < end; ++begin) $0(a, begin)", plain.function),
                    plain.units,
                    static_cast<int64_t>(
                        std::min(64 * task.work() / static_cast<double>(plain.units), 0x1p40)));
    if (plain.math_precision) recipe.guarantee.math_precision = *plain.math_precision;
    return recipe;
  }

  KernelBuilder kernel(task, *this, variant);
  CopyParameters(parameters, kernel);
  kernel.Include(header_);
  kernel.Define(plain.definitions);
  std::string body =
      absl::Substitute("$0($1, UnitOfThisThread())", plain.function, kernel.AsStruct());
  if (plain.checks_indices)
    body = absl::Substitute("if (!$0) RaiseAlarm($1)", body, kernel.Alarm());
  const std::string units = kernel.Add("units", parameters.index(), {{plain.units}});
  kernel.AppendTo(recipe, CeilDiv(plain.units, variant.Get("t")), variant.Get("t"),
                  absl::Substitute("if (UnitOfThisThread() >= $0) return;\n  $1", units, body));
  return recipe;
}

PlainFamilies::PlainFamilies(const char* header, PlainFamily::Declare declare,
                             const std::vector<const Family*>& rivals,
                             const std::vector<const Family*>& others,
                             const std::vector<const Family*>& gpu_rivals)
    : on_gpu_(header, declare, /*is_for_gpu=*/true, gpu_rivals),
      on_cpu_(header, declare, /*is_for_gpu=*/false, rivals),
      vector_families_(rivals),
      gpu_families_(gpu_rivals) {
  gpu_families_.push_back(&on_gpu_);
  vector_families_.insert(vector_families_.end(), others.begin(), others.end());
}

std::vector<const Family*> PlainFamilies::On(const DeviceInfo& device) const {
  if (device.is_gpu()) return gpu_families_;
  if (!device.has_host_kernels()) return {};
  std::vector<const Family*> families = vector_families_;
  families.push_back(&on_cpu_);
  return families;
}

}  // namespace skud
