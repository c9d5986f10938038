#pragma once

#include <string>
#include <vector>

#include "kernels/common/parameters.h"

namespace skud {

// One dim of a loop nest, with a stride for each tensor that follows it.
struct Loop {
  int64_t extent = 1;
  Dims strides;
};

// The loops, innermost first, over some dims that come outermost first. `strides` has each
// tensor's.
std::vector<Loop> LoopsOver(const Dims& extents, const std::vector<Dims>& strides);

int64_t StepsOf(const std::vector<Loop>& loops);

// Makes a CPU kernel's source and its step. The parameters are the fields of a struct `a`.
class HostBuilder : public KernelParameters {
 public:
  HostBuilder(const Task& task, const Family& family, const Variant& variant)
      : KernelParameters(Element::kI64),
        task_(task),
        family_(family),
        grain_kib_(variant.Get("g")) {}

  void Scalar(const std::string& name, Element element, const ElementBits& bits);

  // Rows of one length, padded with zeros to `rows` of them.
  void Table(const std::string& name, const std::vector<Dims>& values, int rows);

  // For an Odometer of nest.simd.h.
  void Nest(const std::string& name, const std::vector<Loop>& loops, int tensors);

  // Source for the body to use, which follows the headers.
  void Define(std::string source) { definitions_ = std::move(source); }

  // Adds the kernel to a recipe as its next step. `body` is one call of a function from `headers`
  // that does units [begin, end). It may use `scratch`. A task is as many units of
  // `unit_bytes` as the variant's grain holds.
  void AppendTo(Recipe& recipe, const std::vector<std::string>& headers, const std::string& body,
                int64_t units, int64_t unit_bytes, int64_t scratch_bytes = 0);

 private:
  const Task& task_;
  const Family& family_;
  int64_t grain_kib_;
  std::string definitions_;
};

}  // namespace skud
