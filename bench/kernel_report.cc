// Compiles the candidates of a workload with NVRTC, and reports what the assembler says of them. It
// needs no GPU. Exits with 1 if any kernel uses local memory.

#include <bit>
#include <fstream>
#include <iostream>
#include <regex>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "core/base/file.h"
#include "core/problem/names.h"
#include "core/problem/workload.h"
#include "kernels/attention/attention.h"
#include "kernels/chain/chain.h"
#include "kernels/family/catalog.h"
#include "kernels/fold/fold.h"
#include "kernels/map/computation.h"
#include "kernels/ops.h"
#include "runtime/cuda/nvrtc.h"
#include "runtime/packing.h"

namespace skud {
namespace {

struct Options {
  std::string workload;
  std::string arch = "sm90a";
  int sms = 132;
  int cache_mib = 50;
  bool defaults_only = false;
  bool first_wave = false;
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

template <typename Form>
const Form* FormOrNull(const Task& task) {
  const auto* computation = dynamic_cast<const ComputationOf<Form>*>(task.computation.get());
  return computation != nullptr ? &computation->form : nullptr;
}

// The widest store that the problem's layout allows, or 0 if it writes little.
int64_t StoreBytesOf(const Task& task) {
  if (const Maps* form = FormOrNull<Maps>(task))
    return form->structures[0].lanes * form->maps[0].output.element_bytes();
  if (const Chain* chain = FormOrNull<Chain>(task)) {
    int64_t narrowest = 0;
    for (const Chain::Tensor& tensor : chain->tensors) {
      const int64_t bytes = chain->lanes * tensor.access.element_bytes();
      if (tensor.role == Chain::Tensor::Role::kOutput && (narrowest == 0 || bytes < narrowest))
        narrowest = bytes;
    }
    return narrowest;
  }
  const Reduction* fold = FormOrNull<Reduction>(task);
  return fold != nullptr && fold->rewrites ? fold->lanes * fold->output.element_bytes() : 0;
}

// The word that fills each slot, where zeros would hide the work.
nlohmann::json ContentsOf(const Task& task) {
  std::vector<int64_t> words(task.slots());
  if (const Attention* attention = FormOrNull<Attention>(task)) {
    if (attention->lengths) words[attention->lengths->slot] = attention->keys;
    if (attention->mask) words[attention->mask->slot] = 0x01010101;
  }
  return words;
}

// In hexadecimal, for tensors that lie far apart.
absl::StatusOr<std::string> ParametersOf(const GpuKernel& kernel, int slots) {
  SKUD_ASSIGN_OR_RETURN(const auto packed, PackedArguments::Pack(kernel.arguments, slots));
  Pointers pointers(slots);
  for (int slot = 0; slot < slots; ++slot)
    pointers[slot] = std::bit_cast<void*>(int64_t{slot + 1} << 40);
  std::string bytes(packed.size_bytes(), '\0');
  packed.Bind(pointers.data(), reinterpret_cast<std::byte*>(bytes.data()));
  return absl::BytesToHexString(bytes);
}

class Report {
 public:
  Report(Nvrtc nvrtc, DeviceInfo device, Options options)
      : nvrtc_(std::move(nvrtc)), device_(std::move(device)), options_(std::move(options)) {
    if (!options_.dump.empty()) launches_.open(options_.dump + "/launches.jsonl");
  }

  absl::Status Add(const WorkloadLine& line) {
    SKUD_ASSIGN_OR_RETURN(Problem problem, ParseProblem(line.problem));
    SKUD_ASSIGN_OR_RETURN(const Task task, MakeTask(std::move(problem), device_));
    SKUD_ASSIGN_OR_RETURN(auto candidates,
                          Catalog().Candidates(task, options_.defaults_only ? 1 : SIZE_MAX));
    const auto first_wave = static_cast<ptrdiff_t>(FirstWaveOf(candidates));
    if (options_.first_wave) candidates.resize(first_wave);
    std::vector<Usage> usages;
    std::set<std::set<std::string>> seen;
    for (const Candidate& candidate : candidates) {
      if ((!candidate.offer.pruned.empty() && !seen.empty()) ||
          !seen.insert(BinariesOf(candidate.recipe.program.steps)).second)
        continue;
      for (const auto& [binary, source] : candidate.recipe.sources) {
        if (!known_.contains(binary)) SKUD_RETURN_IF_ERROR(Compile(binary, source));
        usages.push_back(known_[binary]);
      }
      if (launches_.is_open())
        SKUD_RETURN_IF_ERROR(
            Dump(line.problem, task, candidate, &candidate - candidates.data() >= first_wave));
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
  absl::Status Compile(const std::string& binary, const KernelSource& source) {
    const absl::Time start = absl::Now();
    SKUD_ASSIGN_OR_RETURN(const Nvrtc::Output output,
                          nvrtc_.Compile(source.text, source.headers->headers, device_.arch));
    known_[binary] = {NumberBefore(output.log, "registers"),
                      NumberBefore(output.log, "bytes stack frame"),
                      absl::ToDoubleMilliseconds(absl::Now() - start)};
    if (options_.dump.empty()) return absl::OkStatus();
    const std::string stem = absl::StrCat(options_.dump, "/", binary.substr(0, kStemLength));
    SKUD_RETURN_IF_ERROR(WriteFile(stem + ".cu", {source.text}));
    return WriteFile(stem + ".cubin", {output.cubin});
  }

  absl::Status Dump(const std::string& problem, const Task& task, const Candidate& candidate,
                    bool is_outsider) {
    nlohmann::json steps = nlohmann::json::array();
    for (const Step& step : candidate.recipe.program.steps) {
      const auto* kernel = std::get_if<GpuKernel>(&step);
      if (kernel == nullptr) continue;
      SKUD_ASSIGN_OR_RETURN(const std::string parameters, ParametersOf(*kernel, task.slots()));
      steps.push_back({{"binary", kernel->binary.substr(0, kStemLength)},
                       {"blocks", kernel->grid[0]},
                       {"threads", kernel->block[0]},
                       {"registers", known_[kernel->binary].registers},
                       {"parameters", parameters}});
    }
    launches_ << nlohmann::json{{"problem", problem},
                                {"variant", candidate.name()},
                                {"bytes", task.least_bytes()},
                                {"is_outsider", is_outsider},
                                {"flops", task.computation->summary.flops},
                                {"store_bytes", StoreBytesOf(task)},
                                {"contents", ContentsOf(task)},
                                {"steps", steps}}
              << "\n";
    return absl::OkStatus();
  }

  static constexpr size_t kStemLength = 12;

  Nvrtc nvrtc_;
  DeviceInfo device_;
  Options options_;
  std::map<std::string, Usage> known_;
  std::ofstream launches_;
};

absl::Status Run(const Options& options) {
  SKUD_ASSIGN_OR_RETURN(const std::string text, ReadFile(options.workload, 1 << 20));
  SKUD_ASSIGN_OR_RETURN(const std::vector<WorkloadLine> lines, ParseWorkload(text));
  SKUD_ASSIGN_OR_RETURN(const Arch arch, ParseArch(options.arch));
  SKUD_ASSIGN_OR_RETURN(Nvrtc nvrtc, Nvrtc::Load(13000));
  Report report(
      std::move(nvrtc),
      {.arch = arch, .processors = options.sms, .cache_bytes = int64_t{options.cache_mib} << 20},
      options);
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
  app.add_option("--cache-mib", options.cache_mib)->capture_default_str();
  app.add_flag("--defaults-only", options.defaults_only);
  app.add_flag("--first-wave", options.first_wave, "Only those that are raced first");
  app.add_option("--dump", options.dump, "Write each source, cubin and launch into this folder")
      ->check(CLI::ExistingDirectory);
  CLI11_PARSE(app, argc, argv);
  const absl::Status status = skud::Run(options);
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
