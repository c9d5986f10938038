// Compiles every candidate of a workload with NVRTC, and reports what the assembler says of it. It
// needs no GPU. Exits with 1 if any kernel uses local memory.

#include <filesystem>
#include <fstream>
#include <iostream>
#include <regex>

#include <CLI/CLI.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "core/file.h"
#include "core/names.h"
#include "core/workload.h"
#include "kernels/catalog.h"
#include "runtime/nvrtc.h"

namespace skud {
namespace {

struct Options {
  std::string workload;
  std::string arch = "sm90a";
  int sms = 132;
  bool defaults_only = false;
  std::string dump;
};

struct Usage {
  int registers = 0;
  int local_bytes = 0;
  double compile_ms = 0;
};

int NumberBefore(const std::string& log, const char* words) {
  std::smatch match;
  return std::regex_search(log, match, std::regex(absl::StrCat("(\\d+) ", words)))
             ? std::stoi(match.str(1))
             : -1;
}

class Report {
 public:
  Report(Nvrtc nvrtc, DeviceInfo device, Options options)
      : nvrtc_(std::move(nvrtc)), device_(std::move(device)), options_(std::move(options)) {}

  absl::Status Add(const WorkloadLine& line) {
    SKUD_ASSIGN_OR_RETURN(Problem problem, ParseProblem(line.problem));
    SKUD_ASSIGN_OR_RETURN(const Task task, MakeTask(std::move(problem), device_));
    SKUD_ASSIGN_OR_RETURN(const auto candidates,
                          Catalog().Candidates(task, options_.defaults_only ? 1 : SIZE_MAX));
    std::vector<Usage> usages;
    for (const Candidate& candidate : candidates) {
      if (!candidate.offer.pruned.empty() && &candidate != candidates.data()) continue;
      for (const auto& [binary, source] : candidate.recipe.sources) {
        const std::string name =
            absl::StrCat(line.number, "-", absl::StrReplaceAll(candidate.name(), {{"/", "-"}}));
        if (!known_.contains(binary)) SKUD_RETURN_IF_ERROR(Compile(source, name, known_[binary]));
        usages.push_back(known_[binary]);
      }
    }
    if (usages.empty()) return absl::OkStatus();
    std::cout << absl::StreamFormat("%9d %9d %11d  %-34s %s\n", usages[0].registers,
                                    std::ranges::max(usages, {}, &Usage::registers).registers,
                                    std::ranges::max(usages, {}, &Usage::local_bytes).local_bytes,
                                    candidates[0].name(), line.problem);
    return absl::OkStatus();
  }

  absl::Status Finish() const {
    std::vector<double> times_ms;
    int with_local_memory = 0;
    for (const auto& [binary, usage] : known_) {
      times_ms.push_back(usage.compile_ms);
      with_local_memory += usage.local_bytes != 0 ? 1 : 0;
    }
    if (times_ms.empty()) return Invalid("the workload has no kernels");
    std::ranges::sort(times_ms);
    std::cout << absl::StreamFormat(
        "%s, %s: %d binaries, %d with local memory; compiling took %.0f ms at the median, %.0f at "
        "most\n",
        nvrtc_.name(), Name(device_.arch), known_.size(), with_local_memory,
        times_ms[times_ms.size() / 2], times_ms.back());
    return with_local_memory == 0 ? absl::OkStatus()
                                  : absl::InternalError("a kernel uses local memory");
  }

 private:
  absl::Status Compile(const KernelSource& source, const std::string& name, Usage& usage) const {
    const absl::Time start = absl::Now();
    SKUD_ASSIGN_OR_RETURN(const Nvrtc::Output output,
                          nvrtc_.Compile(source.text, source.headers->headers, device_.arch));
    usage = {NumberBefore(output.log, "registers"), NumberBefore(output.log, "bytes stack frame"),
             absl::ToDoubleMilliseconds(absl::Now() - start)};
    if (!options_.dump.empty()) {
      std::ofstream(absl::StrCat(options_.dump, "/", name, ".cubin"), std::ios::binary)
          << output.cubin;
      std::ofstream(absl::StrCat(options_.dump, "/", name, ".cu")) << source.text;
    }
    return absl::OkStatus();
  }

  Nvrtc nvrtc_;
  DeviceInfo device_;
  Options options_;
  std::map<std::string, Usage> known_;
};

absl::Status Run(const Options& options) {
  SKUD_ASSIGN_OR_RETURN(const std::string text, ReadFile(options.workload, 1 << 20));
  SKUD_ASSIGN_OR_RETURN(const std::vector<WorkloadLine> lines, ParseWorkload(text));
  SKUD_ASSIGN_OR_RETURN(const Arch arch, ParseArch(options.arch));
  SKUD_ASSIGN_OR_RETURN(Nvrtc nvrtc, Nvrtc::Load(13000));
  Report report(std::move(nvrtc), {.arch = arch, .processors = options.sms}, options);
  std::cout << "registers  most any  local bytes  default                            problem\n";
  for (const WorkloadLine& line : lines)
    SKUD_RETURN_IF_ERROR(InContext(line.problem, report.Add(line)));
  return report.Finish();
}

}  // namespace
}  // namespace skud

int main(int argc, char** argv) try {
  skud::Options options;
  CLI::App app("Reports the registers and local memory of a workload's kernels.");
  app.add_option("WORKLOAD", options.workload)->required();
  app.add_option("--arch", options.arch)->capture_default_str();
  app.add_option("--sms", options.sms)->capture_default_str();
  app.add_flag("--defaults-only", options.defaults_only);
  app.add_option("--dump", options.dump, "Write each source and cubin here, for nvdisasm")
      ->check(CLI::ExistingDirectory);
  CLI11_PARSE(app, argc, argv);
  const absl::Status status = skud::Run(options);
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
