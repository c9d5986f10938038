#include "tuner/worker/process.h"

#include <fcntl.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/util/delimited_message_util.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "absl/strings/str_split.h"
#include "core/base/clock.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "tuner/worker/confinement.h"
#include "tuner/worker/serve.h"
#include "tuner/worker/worker.pb.h"

namespace skud {
namespace {

namespace protobuf = google::protobuf;
using End = Exchange::End;

constexpr int kGlanceMs = 20;

struct Usage {
  Watchdog::State state = Watchdog::State::kAsleep;
  absl::Duration cpu;
};

Usage UsageOf(pid_t pid) {
  // As proc(5) lists them, from the state on.
  const std::string stat = ReadFile(absl::StrCat("/proc/", pid, "/stat"), 4096).value_or("");
  const std::vector<std::string> fields =
      absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ', absl::SkipEmpty());
  if (fields.size() < 13) return {};
  const int64_t ticks = ParseInteger(fields[11]).value_or(0) + ParseInteger(fields[12]).value_or(0);
  return {fields[0] == "S"                       ? Watchdog::State::kAsleep
          : fields[0] == "T" || fields[0] == "t" ? Watchdog::State::kStopped
                                                 : Watchdog::State::kRunnable,
          absl::Seconds(ticks) / sysconf(_SC_CLK_TCK)};
}

// False until all of it has come.
bool Parse(const std::string& received, worker::Reply& reply) {
  protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(received.data()),
                                       static_cast<int>(received.size()));
  uint32_t bytes = 0;
  return input.ReadVarint32(&bytes) && received.size() - input.CurrentPosition() == bytes &&
         reply.ParseFromCodedStream(&input);
}

Exchange EndOf(const worker::Reply& reply) {
  if (reply.loss() == worker::Reply::NONE) return {};
  return {reply.loss() == worker::Reply::HARDWARE ? End::kHardwareError : End::kFaulted,
          reply.message()};
}

Exchange EndOf(Watchdog::Alarm alarm, Watchdog::Limits limits) {
  const auto overdue = [](absl::Duration limit) {
    return "did not finish in " + absl::FormatDuration(absl::Trunc(limit, absl::Milliseconds(1)));
  };
  if (alarm == Watchdog::Alarm::kCandidateOverdue)
    return {End::kCandidateOverdue, "it " + overdue(limits.candidate)};
  if (alarm == Watchdog::Alarm::kSettingUpOverdue)
    return {End::kSettingUpOverdue, "setting it up " + overdue(limits.setting_up)};
  return {End::kInterrupted, "the worker was stopped or starved"};
}

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Start(
    const std::vector<std::string>& arguments, const std::string& cublas, bool is_idle) {
  // Whatever the cause, it is not the request's fault.
  const auto failure = [](int error) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot start a worker: ", std::strerror(error)));
  };
  auto worker = std::make_unique<WorkerProcess>();
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return failure(errno);
  worker->socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  // Above the descriptors that the child gets, so that placing the socket does not close it.
  const Descriptor page(fcntl(Descriptor(memfd_create("skud-heartbeat", MFD_CLOEXEC)).get(),
                              F_DUPFD_CLOEXEC, kWorkerHeartbeat + 1));
  if (!page.valid() || ftruncate(page.get(), sizeof(Heartbeat)) != 0) return failure(errno);
  void* const mapped = mmap(nullptr, sizeof(Heartbeat), PROT_READ, MAP_SHARED, page.get(), 0);
  if (mapped == MAP_FAILED) return failure(errno);
  worker->heartbeat_ = static_cast<Heartbeat*>(mapped);

  std::vector<std::string> words{"skud", "worker"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  if (!cublas.empty()) words.insert(words.end(), {"--cublas", cublas});
  if (is_idle) words.emplace_back("--idle");
  worker->cublas_ = cublas;
  worker->has_idle_priority_ = is_idle;
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });

  // A new image, since CUDA is unusable after a bare fork. A process group of its own keeps a
  // terminal's Ctrl-C from looking like a candidate's fault.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), kWorkerSocket);
  posix_spawn_file_actions_adddup2(&actions, page.get(), kWorkerHeartbeat);
  posix_spawn_file_actions_addclosefrom_np(&actions, kWorkerHeartbeat + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(
      &attributes, POSIX_SPAWN_SETSIGMASK | (is_idle ? POSIX_SPAWN_SETSID : POSIX_SPAWN_SETPGROUP));
  // A worker that is killed cannot remove its compiler's files, so it has a folder that we remove.
  absl::StatusOr<TemporaryFolder> folder = TemporaryFolder::Create("skud-worker");
  std::vector<std::string> passed = SettingsForWorkers();
  if (folder.ok()) {
    std::erase_if(passed,
                  [](const std::string& setting) { return setting.starts_with("TMPDIR="); });
    passed.push_back("TMPDIR=" + folder->path().string());
  }
  std::vector<char*> settings(passed.size() + 1);
  std::ranges::transform(passed, settings.begin(), [](std::string& text) { return text.data(); });
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, argv.data(), settings.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return failure(error);
  worker->pid_ = pid;
  worker->folder_ = std::move(folder).value_or(TemporaryFolder());
  return worker;
}

WorkerProcess::~WorkerProcess() {
  if (heartbeat_ != nullptr) munmap(heartbeat_, sizeof(Heartbeat));
  if (pid_ != 0) Reap();
}

// One that is already ending keeps its own status.
Exchange WorkerProcess::Reap() {
  kill(-pid_, SIGKILL);
  int status = 0;
  const pid_t group = std::exchange(pid_, 0);
  waitpid(group, &status, 0);
  // As a container's first process, the daemon inherits the worker's compilers.
  while (waitpid(-group, nullptr, 0) > 0) {
  }
  if (!WIFSIGNALED(status))
    return {End::kFaulted, absl::StrCat("the worker exited with status ", WEXITSTATUS(status))};
  const int signal = WTERMSIG(status);
  const bool is_own_doing =
      std::ranges::count(std::array{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP}, signal) > 0;
  return {is_own_doing ? End::kFaulted : End::kInterrupted,
          absl::StrCat("the worker died of SIG", absl::NullSafeStringView(sigabbrev_np(signal)))};
}

// Sends or receives what it can within one glance. False once the worker has hung up.
bool WorkerProcess::Transfer(absl::string_view& unsent, std::string& received) const {
  pollfd ready{.fd = socket_.get(), .events = POLLIN};
  if (!unsent.empty()) ready.events = POLLOUT;
  if (poll(&ready, 1, kGlanceMs) <= 0) return true;
  std::array<char, 1 << 16> block;
  const ssize_t count =
      unsent.empty() ? recv(ready.fd, block.data(), block.size(), MSG_DONTWAIT)
                     : send(ready.fd, unsent.data(), unsent.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
  if (unsent.empty()) {
    received.append(block.data(), count);
  } else {
    unsent.remove_prefix(count);
  }
  return true;
}

Exchange WorkerProcess::Ask(const worker::Request& request, worker::Reply& reply,
                            Watchdog::Limits limits, const std::stop_token& stop,
                            const std::function<void()>& on_progress) {
  std::string message;
  {
    protobuf::io::StringOutputStream output(&message);
    protobuf::util::SerializeDelimitedToZeroCopyStream(request, &output);
  }
  absl::string_view unsent = message;
  std::string received;
  Watchdog watchdog(limits);
  absl::Time last_glance = SteadyNow();
  std::optional<absl::Duration> last_cpu;  // Most requests end before the first glance.
  while (!stop.stop_requested()) {
    if (!Transfer(unsent, received)) {
      Exchange exchange = Reap();
      exchange.activity = heartbeat_->Read().activity;
      return exchange;
    }
    const absl::Duration elapsed = SteadyNow() - last_glance;
    if (Parse(received, reply)) {
      on_progress();
      Exchange exchange = EndOf(reply);
      exchange.spent = watchdog.charged() + std::min(elapsed, Watchdog::kLongestGlance);
      return exchange;
    }
    if (elapsed < absl::Milliseconds(kGlanceMs)) continue;
    last_glance += elapsed;
    const Usage usage = UsageOf(pid_);
    const absl::Duration cpu = last_cpu ? usage.cpu - *last_cpu : elapsed;
    last_cpu = usage.cpu;
    const absl::Duration before = watchdog.charged();
    const Watchdog::Alarm alarm = watchdog.Observe({elapsed, cpu, usage.state, heartbeat_->Read()});
    if (alarm != Watchdog::Alarm::kNone) return EndOf(alarm, limits);
    if (watchdog.charged() > before) on_progress();
  }
  return {End::kCancelled};
}

bool WorkersAreBroken() {
  const absl::StatusOr<std::unique_ptr<WorkerProcess>> process = WorkerProcess::Start({});
  worker::Request request;
  request.set_release(true);
  worker::Reply reply;
  return process.ok() &&
         (*process)->Ask(request, reply, {absl::Seconds(1)}, {}, [] {}).end == End::kFaulted;
}

}  // namespace skud
