#include "runtime/cpu/compiler.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/file.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxOutputBytes = 64 << 20;

// It leaves the compiler's name in the binary, after kMark.
constexpr absl::string_view kMark = "skud compiler: ";
constexpr char kProbe[] = R"(
#if !__has_builtin(__builtin_shufflevector)
#error it is too old
#endif
#define TEXT(a, b, c) #a "." #b "." #c
#define VERSION(a, b, c) TEXT(a, b, c)
extern "C" __attribute__((visibility("default"))) const char* skud_probe() {
#ifdef __clang__
  return "skud compiler: clang " VERSION(__clang_major__, __clang_minor__, __clang_patchlevel__);
#else
  return "skud compiler: gcc " VERSION(__GNUC__, __GNUC_MINOR__, __GNUC_PATCHLEVEL__);
#endif
}
)";

// Runs a program in `folder`, with its output in the file "log" there. If it fails, that is the
// message of an Internal error.
absl::Status Run(std::vector<std::string> words, const fs::path& folder) {
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "log", O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  // Or a worker's socket would outlive the worker.
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, absl::StrCat("cannot run ", Quoted(words[0])));
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  if (status == 0) return absl::OkStatus();
  return absl::InternalError(ReadFile(folder / "log", kMaxOutputBytes).value_or(""));
}

absl::Status Put(const fs::path& path, absl::string_view text) {
  std::error_code reported_by_the_write;
  fs::create_directories(path.parent_path(), reported_by_the_write);
  if (std::ofstream(path) << text << std::flush) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot write ", path.string()));
}

absl::StatusOr<std::string> Compile(const HostTarget& target, const std::string& source,
                                    std::span<const Header> headers, Dialect dialect) {
  SKUD_ASSIGN_OR_RETURN(const TemporaryFolder temporary, TemporaryFolder::Create("skud-compile"));
  const fs::path& folder = temporary.path();
  SKUD_RETURN_IF_ERROR(Put(folder / "kernel.cc", source));
  for (const Header& header : headers) SKUD_RETURN_IF_ERROR(Put(folder / header.name, header.text));

  std::vector<std::string> words = HostCompilerOptions(target, dialect);
  words.insert(words.begin(), target.compiler);
  words.insert(words.end(),
               {"-I.", "kernel.cc", "-o", "kernel.so", "-Wl,--as-needed", "-lm", "-lc"});
  if (dialect != Dialect::kOwn) {
    words.insert(
        words.begin(),
        {"/bin/sh", "-c", absl::StrCat("ulimit -t ", kUsersCompileSeconds, "; exec \"$@\""), "sh"});
  }
  const absl::Status ran = Run(std::move(words), folder);
  if (absl::IsInternal(ran))
    return absl::InternalError(
        absl::StrCat(target.compiler, " failed: ", ErrorsIn(std::string(ran.message()), dialect)));
  SKUD_RETURN_IF_ERROR(ran);
  return ReadFile(folder / "kernel.so", kMaxOutputBytes);
}

}  // namespace

std::vector<std::string> HostCompilerOptions(const HostTarget& target, Dialect dialect) {
  std::vector<std::string> options{
      "-std=c++20",           "-pipe",           "-shared", "-fPIC",     "-fvisibility=hidden",
      "-fno-strict-aliasing", "-fno-math-errno", "-fwrapv", "-Wno-psabi"};
  options.emplace_back(dialect == Dialect::kUsers ? "-ffp-contract=fast" : "-ffp-contract=off");
  if (dialect == Dialect::kOwn) {
    options.insert(options.end(), {"-O2", "-nostdlib", "-fno-exceptions", "-fno-stack-protector"});
  } else {
    options.insert(options.end(), {"-O3", "-fopenmp-simd", "-w", "-Wl,-z,defs"});
  }
  options.insert(options.end(), target.options.begin(), target.options.end());
  return options;
}

absl::StatusOr<std::string> CompileForHost(const HostTarget& target, const std::string& source,
                                           std::span<const Header> headers, Dialect dialect) {
  absl::StatusOr<std::string> image = Compile(target, source, headers, dialect);
  if (image.ok() || absl::IsInternal(image.status())) return image;
  return absl::AbortedError(image.status().message());
}

// Its output marks each file that it enters as # 1 "PATH" 1, and then 3 if it is the system's.
std::vector<ReadHeader> FilesReadFor(const HostTarget& target, const std::string& source) {
  const absl::StatusOr<TemporaryFolder> folder = TemporaryFolder::Create("skud-includes");
  if (target.compiler.empty() || !folder.ok() || !Put(folder->path() / "kernel.cc", source).ok())
    return {};
  std::vector<std::string> words = HostCompilerOptions(target, Dialect::kUsers);
  words.insert(words.begin(), {"/bin/sh", "-c", "ulimit -d 1048576; exec timeout 20 \"$@\"", "sh",
                               target.compiler, "-E", "kernel.cc"});
  Run(std::move(words), folder->path()).IgnoreError();
  const std::string output = ReadFile(folder->path() / "log", kMaxOutputBytes).value_or("");
  std::vector<ReadHeader> headers;
  std::set<std::string> seen;
  for (absl::string_view line : absl::StrSplit(output, '\n')) {
    if (!absl::ConsumePrefix(&line, "# 1 \"")) continue;
    const size_t end = line.rfind("\" 1");
    std::string path;
    if (end != absl::string_view::npos && absl::CUnescape(line.substr(0, end), &path) &&
        path.starts_with('/') && seen.insert(path).second)
      headers.push_back({path, absl::StrContains(line.substr(end), '3')});
  }
  return headers;
}

absl::StatusOr<HostCompiler> FindHostCompiler(HostTarget target) {
  const std::string chosen(absl::NullSafeStringView(std::getenv("SKUD_CXX")));
  std::string reasons;
  for (const std::string& program :
       chosen.empty() ? std::vector<std::string>{"g++", "clang++"} : std::vector{chosen}) {
    // It is run in another folder.
    target.compiler =
        program.find('/') == std::string::npos ? program : fs::absolute(program).string();
    const absl::StatusOr<std::string> image = Compile(target, kProbe, {}, Dialect::kOwn);
    const size_t mark = image.ok() ? image->find(std::string(kMark)) : std::string::npos;
    if (mark != std::string::npos)
      return HostCompiler{target.compiler, image->c_str() + mark + kMark.size()};
    absl::StrAppend(&reasons, reasons.empty() ? "" : "; ", image.status().message().substr(0, 200));
  }
  return absl::NotFoundError(absl::StrCat(
      "the CPU has only slow loops, which run only through Execute. For its vector kernels, "
      "install "
      "g++ 12 or clang++ 14 or later, or name one in SKUD_CXX, and restart the daemon (",
      reasons, ")"));
}

}  // namespace skud
