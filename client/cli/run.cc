#include <unistd.h>

#include <iostream>
#include <set>

#include "client/cli/common.h"
#include "client/cli/tensor_file.h"
#include "client/cli/terminal.h"
#include "client/results.h"
#include "core/base/file.h"
#include "core/base/text.h"
#include "core/problem/problem.h"
#include "proto/conversions.h"

namespace skud {
namespace {

// The command's words with their tensors found, and the problem that they then state.
struct Job {
  std::string problem;
  std::vector<HostTensor> tensors;                     // Each operand, then each new output.
  std::vector<std::pair<size_t, OutputFile>> outputs;  // With the slot that each is written from.
};

absl::StatusOr<Job> FindOperands(const std::vector<std::string>& given) {
  // An op's name has no spaces, so a first word with some is a whole problem in quotes.
  std::vector<std::string> words = SplitWords(given.front());
  words.insert(words.end(), given.begin() + 1, given.end());
  Job job;
  for (const std::string& word : words) {
    if (job.problem.empty() || IsAttribute(word)) {
      absl::StrAppend(&job.problem, word, " ");
      continue;
    }
    SKUD_ASSIGN_OR_RETURN(job.tensors.emplace_back(), FindTensor(word));
    absl::StrAppend(&job.problem, ToString(job.tensors.back().view), " ");
  }
  SKUD_RETURN_IF_ERROR(ParseProblem(job.problem).status());
  return job;
}

absl::Status CheckDestinations(const Job& job) {
  std::error_code error;
  std::set<std::filesystem::path> taken;
  for (const HostTensor& tensor : job.tensors)
    taken.insert(std::filesystem::canonical(tensor.file, error));
  for (const auto& [slot, output] : job.outputs) {
    const auto path =
        std::filesystem::weakly_canonical(std::filesystem::absolute(output.path, error), error);
    if (!taken.insert(path).second)
      return Invalid("output ", output.path.string(), " is also an input or another output");
    if (access(path.parent_path().c_str(), W_OK) != 0 ||
        std::filesystem::is_directory(path, error)) {
      return Invalid("output ", output.path.string(),
                     " is not a file in a folder that can be written");
    }
  }
  return absl::OkStatus();
}

absl::Status PlanOutputs(const Invocation& invocation, Job& job) {
  v1::ProblemRequest request;
  request.set_problem(job.problem);
  request.set_device(invocation.device);
  SKUD_ASSIGN_OR_RETURN(const v1::DescribeResponse described,
                        Ask(invocation, &Connection::Stub::Describe, request));
  const auto count = std::ranges::count_if(described.tensors(), &v1::Tensor::written);
  if (count != std::ssize(invocation.outputs)) {
    return Invalid("the problem has ", count, count == 1 ? " output" : " outputs",
                   ", and -o names ", invocation.outputs.size());
  }
  const int64_t memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (int slot = 0; slot < described.tensors_size(); ++slot) {
    SKUD_ASSIGN_OR_RETURN(const Tensor tensor, FromProto(described.tensors(slot)));
    if (!tensor.written) continue;
    SKUD_ASSIGN_OR_RETURN(OutputFile file,
                          PlanOutput(invocation.outputs[job.outputs.size()], tensor.view));
    job.outputs.emplace_back(slot, std::move(file));
    if (slot < std::ssize(job.tensors)) continue;
    if (tensor.view.storage_bytes() > memory_bytes / count) {
      return Invalid("an output of ", FormatBytes(tensor.view.storage_bytes()),
                     " is too large for this machine's memory");
    }
    job.tensors.push_back({tensor.view});
  }
  int64_t bytes = 0;
  for (const HostTensor& tensor : job.tensors) bytes += tensor.view.storage_bytes();
  if (bytes > described.quota_bytes()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("its tensors take ", FormatBytes(bytes), ", and a client's quota is ",
                     FormatBytes(described.quota_bytes()), "; see the daemon's --quota"));
  }
  return CheckDestinations(job);
}

absl::StatusOr<Plan> Execute(const Invocation& invocation, Job& job) {
  for (HostTensor& tensor : job.tensors) {
    if (!tensor.file.empty()) SKUD_RETURN_IF_ERROR(LoadStorage(tensor));
    tensor.storage.resize(tensor.view.storage_bytes());
  }
  Operation operation(job.problem, {});
  operation.variant = invocation.variant;
  for (const HostTensor& tensor : job.tensors)
    operation.storages.push_back(Storage::In(tensor.storage));
  for (const auto& [slot, output] : job.outputs) {
    HostTensor& tensor = job.tensors[slot];
    operation.storages[slot] =
        tensor.file.empty() ? Storage::Out(tensor.storage) : Storage::InOut(tensor.storage);
  }
  SKUD_ASSIGN_OR_RETURN(const Client client, Adopt(Client::Connect(OptionsOf(invocation))));
  SKUD_ASSIGN_OR_RETURN(const std::vector<Plan> plans,
                        Adopt(client.Execute({operation}, {.device = invocation.device})));
  return plans.front();
}

}  // namespace

absl::Status RunCommand(const Invocation& invocation) {
  SKUD_ASSIGN_OR_RETURN(Job job, FindOperands(invocation.words));
  SKUD_RETURN_IF_ERROR(PlanOutputs(invocation, job));
  SKUD_ASSIGN_OR_RETURN(const Plan plan, Execute(invocation, job));

  // None takes its name until all are written.
  std::vector<PendingFile> files;
  for (const auto& [slot, output] : job.outputs) {
    HostTensor& tensor = job.tensors[slot];
    SKUD_ASSIGN_OR_RETURN(
        PendingFile file,
        PendingFile::Write(output.path,
                           {output.header, Compacted(tensor.view, std::move(tensor.storage))}));
    files.push_back(std::move(file));
  }
  for (PendingFile& file : files) SKUD_RETURN_IF_ERROR(file.Commit());

  if (invocation.json) {
    std::cout << plan.json() << "\n";
    return absl::OkStatus();
  }
  for (const auto& [slot, output] : job.outputs) {
    const Operand& view = job.tensors[slot].view;
    std::cout << Printable(absl::StrCat(output.path.string(), ": ", Name(view.element), " ",
                                        ShapeText(view.shape), ", by ", plan.variant(), " (",
                                        Name(plan.source()), ") on ", plan.device()))
              << "\n";
  }
  return absl::OkStatus();
}

}  // namespace skud
