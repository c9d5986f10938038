#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/common/parameters.h"

namespace skud {

// Makes a CUDA kernel's source and its step. Its index is i32, or i64 if the task needs it.
class KernelBuilder : public KernelParameters {
 public:
  KernelBuilder(const Task& task, const Family& family, const Variant& variant)
      : KernelBuilder(task, family.name(), family.sources(), variant.Get("pdl") != 0) {}
  KernelBuilder(const Task& task, const std::string& name, const SourceSet& headers,
                bool dependent_launch);

  std::string Span(const std::string& name, const Access& access);
  std::string Divisor(const std::string& name, int64_t value);
  std::string Divisors(const std::string& name, const Dims& values);

  // The argument for RaiseAlarm.
  std::string Alarm();

  // Declares `length` items of shared memory, after any that it has.
  std::string Shared(const std::string& name, Type item, int length);

  // Declares a fragment or a pipeline, which the guarantee then follows from. Gives its spelling.
  std::string Resource(Type type);

  // Gives the parameters so far as one argument: a struct that has each by its name.
  std::string AsStruct();

  // Lets the assembler use about this many registers a thread. Left alone it aims at occupancy, and
  // may save registers by using one load before it issues the next.
  void AllowRegisters(int count) { registers_ = count; }

  // Has each run of this many blocks scheduled together, as a cluster. It needs sm90.
  void FormClusters(int blocks) { cluster_blocks_ = blocks; }

  // A header besides the last of its set, which is always included.
  void Include(const char* header) { absl::StrAppend(&includes_, "#include \"", header, "\"\n"); }

  // Source for the body to use, which follows the headers.
  void Define(const std::string& source) { definitions_ += source; }

  // Adds the kernel to a recipe as its next step. `body` is one call of a function from its
  // headers.
  void AppendTo(Recipe& recipe, int64_t blocks, int threads, const std::string& body);

  static Type SpanType(Element element);
  static std::vector<Word> SpanWords(const Access& access);

 private:
  std::vector<Word> DivisorWords(int64_t divisor) const;

  const Task& task_;
  const SourceSet& headers_;
  GpuKernel step_;
  std::string includes_;
  std::string definitions_;
  std::string locals_;
  std::vector<Type> resources_;
  int registers_ = 0;
  int cluster_blocks_ = 1;
};

// The program, but its last kernel does not let the next launch begin early. So in a series of
// launches each follows an ordinary kernel, as it will when it follows PyTorch's.
Program WithoutEarlyRelease(Program program);

// From sm90 on, each also has -pdl0 and -pdl1: without and with a programmatic dependent launch.
// The two share a binary.
std::vector<Offer> WithLaunchModes(const Task& task, std::vector<Offer> offers);

}  // namespace skud
