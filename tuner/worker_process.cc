#include "tuner/worker_process.h"

#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tuner/worker.h"
#include "tuner/worker.pb.h"

namespace skud {

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Start(
    const std::vector<std::string>& arguments) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return absl::ErrnoToStatus(errno, "socketpair");
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);

  std::vector<std::string> words{"skud", "worker"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });

  // A new image, since CUDA is unusable after a bare fork. A process group of its own keeps a
  // terminal's Ctrl-C from looking like a candidate's fault.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), kWorkerSocket);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  // A worker that is killed cannot remove its compiler's files, so it has a folder that we remove.
  absl::StatusOr<TemporaryFolder> folder = TemporaryFolder::Create("skud-worker");
  std::string setting = folder.ok() ? "TMPDIR=" + folder->path().string() : "";
  std::vector<char*> settings;
  if (folder.ok()) settings.push_back(setting.data());
  for (char** each = environ; *each != nullptr; ++each) {
    if (!folder.ok() || !absl::StartsWith(*each, "TMPDIR=")) settings.push_back(*each);
  }
  settings.push_back(nullptr);
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, argv.data(), settings.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start a worker");
  return std::make_unique<WorkerProcess>(pid, std::move(ours),
                                         std::move(folder).value_or(TemporaryFolder()));
}

WorkerProcess::~WorkerProcess() {
  if (pid_ == 0) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool WorkerProcess::HasExited() const {
  pollfd hung_up{.fd = socket_.get(), .events = POLLRDHUP};
  return poll(&hung_up, 1, 0) > 0;
}

absl::Status WorkerProcess::Reap() {
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  if (!WIFSIGNALED(status))
    return absl::DataLossError(absl::StrCat("the worker exited with status ", WEXITSTATUS(status)));
  const int signal = WTERMSIG(status);
  const std::string message = absl::StrCat("the worker died of SIG", sigabbrev_np(signal));
  // The kernel's out-of-memory killer, or an operator: that says nothing about the candidate.
  return signal == SIGKILL || signal == SIGTERM ? absl::AbortedError(message)
                                                : absl::DataLossError(message);
}

absl::Status WorkerProcess::Ask(const worker::Request& request, worker::Reply& reply,
                                absl::Duration timeout, const std::stop_token& stop) {
  namespace protobuf = google::protobuf;
  if (!protobuf::util::SerializeDelimitedToFileDescriptor(request, socket_.get())) {
    return absl::AbortedError(Reap().message());
  }
  const auto deadline = std::chrono::steady_clock::now() + absl::ToChronoMilliseconds(timeout);
  constexpr int kStopPollMs = 20;
  for (pollfd readable{.fd = socket_.get(), .events = POLLIN};
       poll(&readable, 1, kStopPollMs) <= 0;) {
    if (stop.stop_requested()) return absl::CancelledError("the daemon is stopping");
    if (std::chrono::steady_clock::now() > deadline) {
      return absl::DeadlineExceededError(
          absl::StrCat("it did not finish in ",
                       absl::FormatDuration(absl::Trunc(timeout, absl::Milliseconds(1)))));
    }
  }
  protobuf::io::FileInputStream input(socket_.get());
  return protobuf::util::ParseDelimitedFromZeroCopyStream(&reply, &input, nullptr)
             ? absl::OkStatus()
             : Reap();
}

}  // namespace skud
