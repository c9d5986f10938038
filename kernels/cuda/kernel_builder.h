#pragma once

#include <string>
#include <vector>

#include "kernels/signature.h"

namespace skud {

// Makes a CUDA kernel's source and its step. Its index is i32, or i64 if the task needs it.
class KernelBuilder : public Signature {
 public:
  KernelBuilder(const Task& task, const Family& family, const Variant& variant)
      : KernelBuilder(task, family.name(), family.sources(), variant.Get("pdl") != 0) {}
  KernelBuilder(const Task& task, std::string name, const SourceSet& headers,
                bool dependent_launch);

  std::string Span(const std::string& name, const Access& access);
  std::string Divisor(const std::string& name, int64_t value);
  std::string Divisors(const std::string& name, const Dims& values);

  // Declares `length` items of shared memory.
  std::string Shared(const std::string& name, Type item, int length);

  // Lets the assembler use about this many registers a thread. Left alone it aims at occupancy, and
  // may save registers by using one load before it issues the next.
  void AllowRegisters(int count) { registers_ = count; }

  // Adds the kernel to a recipe as its next step. `body` is one call of a function from
  // kernels/cuda/<family>.cuh, or from `header` if one is named.
  void AppendTo(Recipe& recipe, int64_t blocks, int threads, const std::string& body,
                const char* header = nullptr);

  static Type SpanType(Element element);
  static std::vector<Word> SpanWords(const Access& access);

 private:
  std::vector<Word> DivisorWords(int64_t divisor) const;

  const Task& task_;
  std::string name_;
  const SourceSet& headers_;
  GpuKernel step_;
  std::string locals_;
  int registers_ = 0;
};

}  // namespace skud
