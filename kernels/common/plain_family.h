#pragma once

#include <string>
#include <vector>

#include "kernels/common/parameters.h"
#include "kernels/family/family.h"

namespace skud {

// A kernel that does each unit of its work by itself, in portable code.
struct PlainKernel {
  std::string function;  // It takes a struct of the parameters, and a unit.
  int64_t units = 0;
  std::string definitions;
  bool checks_indices = false;  // The function then gives false for one that is out of range.
  std::optional<MathPrecision> math_precision;  // If it is not the task's.
};

// plain/tT on a GPU, and plain/gG on the CPU. It serves what no other kernel can, and judges the
// others: on the CPU, only on small problems.
class PlainFamily final : public Family {
 public:
  using Declare = PlainKernel (*)(const Task& task, KernelParameters& parameters);

  // The `rivals` are the device's other families for the computation.
  PlainFamily(const char* header, Declare declare, bool is_for_gpu,
              std::vector<const Family*> rivals = {});

  VariantSpace SpaceOf(const Task& task) const override;
  Recipe Build(const Task& task, const Variant& variant) const override;

 private:
  const char* header_;
  Declare declare_;
  std::vector<const Family*> rivals_;
};

// All the families of a computation that has a plain kernel.
class PlainFamilies {
 public:
  // The `others` compete on the CPU as the rivals do, but never have the default.
  PlainFamilies(const char* header, PlainFamily::Declare declare,
                const std::vector<const Family*>& rivals = {},
                const std::vector<const Family*>& others = {},
                const std::vector<const Family*>& gpu_rivals = {});

  std::vector<const Family*> On(const DeviceInfo& device) const;

 private:
  const PlainFamily on_gpu_;
  const PlainFamily on_cpu_;
  std::vector<const Family*> vector_families_;
  std::vector<const Family*> gpu_families_;
};

}  // namespace skud
