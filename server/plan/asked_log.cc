#include "server/plan/asked_log.h"

#include <set>

#include "absl/strings/str_split.h"
#include "core/base/file.h"
#include "core/problem/problem.h"

namespace skud {
namespace {

// The file is a workload, with each problem's key as its comment.
constexpr absl::string_view kSeparator = " # ";

}  // namespace

AskedLog::AskedLog(std::filesystem::path path) : path_(std::move(path)) {
  const std::string text = ReadFile(path_, kMaxWorkloadBytes).value_or("");
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    auto [problem, key] =
        std::pair<std::string, std::string>(absl::StrSplit(line, absl::MaxSplits(kSeparator, 1)));
    if (!key.empty() && ParseProblem(problem).ok()) Note(std::move(key), std::move(problem));
  }
  has_news_ = false;
}

void AskedLog::Note(std::string key, std::string problem) {
  const size_t bytes = problem.size() + kSeparator.size() + key.size() + 1;
  const std::lock_guard lock(mutex_);
  if (problems_.Find(key) != nullptr) return;
  problems_.Put(std::move(key), std::move(problem), bytes);
  has_news_ = true;
}

std::vector<std::string> AskedLog::Problems() const {
  std::set<std::string> sorted;
  const std::lock_guard lock(mutex_);
  problems_.ForEach(
      [&](const std::string&, const std::string& problem) { sorted.insert(problem); });
  return {sorted.begin(), sorted.end()};
}

void AskedLog::Save() {
  std::string text;
  {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(has_news_, false) || path_.empty()) return;
    problems_.ForEach([&](const std::string& key, const std::string& problem) {
      absl::StrAppend(&text, problem, kSeparator, key, "\n");
    });
  }
  // The store, which shares its disk, reports one that cannot be written.
  WriteFile(path_, {text}).IgnoreError();
}

}  // namespace skud
