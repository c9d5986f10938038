#include "tuner/worker/forked_compiler.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "core/base/status.h"
#include "tuner/worker/channel.h"
#include "tuner/worker/worker.pb.h"

namespace skud {
namespace {

bool Answer(const worker::Source& request, const DeviceInfo& device, int socket) {
  SourceSet set{};
  for (const worker::File& header : request.headers())
    set.headers.push_back({header.path().c_str(), header.text().c_str()});
  absl::StatusOr<std::string> image = CompilerFor(device).Compile(
      {request.text(), &set, static_cast<Dialect>(request.dialect())}, device);
  worker::Binary reply;
  SetStatus(image.status(), reply);
  if (image.ok()) reply.set_image(*std::move(image));
  return SendMessage(socket, reply);
}

// A user's source may crash the compiler or keep it for ever, which is that source's failure.
bool AnswerWithinALimit(const worker::Source& request, const DeviceInfo& device, int socket) {
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const rlimit limit{kUsersCompileSeconds, kUsersCompileSeconds};
    setrlimit(RLIMIT_CPU, &limit);
    Answer(request, device, socket);
    _exit(0);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) return false;
  if (status == 0) return true;
  worker::Binary reply;
  SetStatus(
      absl::InternalError(absl::StrCat("the compiler crashed, ran out of memory or took over ",
                                       kUsersCompileSeconds, " s")),
      reply);
  return SendMessage(socket, reply);
}

[[noreturn]] void ServeCompiles(const DeviceInfo& device, int socket) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "skud-compiler");
  // If it kept the worker's socket, the daemon would not see the worker die.
  dup2(socket, STDERR_FILENO + 1);
  socket = STDERR_FILENO + 1;
  closefrom(socket + 1);
  for (worker::Source request; ReceiveMessage(socket, request); request.Clear()) {
    const bool is_own = static_cast<Dialect>(request.dialect()) == Dialect::kOwn;
    if (!(is_own ? Answer : AnswerWithinALimit)(request, device, socket)) break;
  }
  _exit(0);
}

}  // namespace

ForkedCompiler::ForkedCompiler(const DeviceInfo& device, int processes) {
  for (int ends[2]; processes-- > 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0;) {
    Descriptor ours(ends[0]);
    const Descriptor theirs(ends[1]);
    const pid_t child = fork();
    if (child == 0) ServeCompiles(device, theirs.get());
    if (child > 0) idle_.push_back(std::move(ours));
  }
  has_children_ = !idle_.empty();
}

std::vector<std::string> ForkedCompiler::Options(const DeviceInfo& device, Dialect dialect) const {
  return CompilerFor(device).Options(device, dialect);
}

absl::StatusOr<std::string> ForkedCompiler::Compile(const KernelSource& source,
                                                    const DeviceInfo& /*device*/) const {
  if (!has_children_) return absl::ResourceExhaustedError("cannot start a process to compile in");
  worker::Source request;
  request.set_text(source.text);
  request.set_dialect(static_cast<int>(source.dialect));
  for (const Header& header : source.headers->headers) {
    worker::File& copy = *request.add_headers();
    copy.set_path(header.name);
    copy.set_text(header.text);
  }
  std::unique_lock lock(mutex_);
  freed_.wait(lock, [&] { return !idle_.empty(); });
  Descriptor child = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  worker::Binary reply;
  // No child can be forked now. This way of ending blames no kernel, and the daemon starts afresh.
  if (!SendMessage(child.get(), request) || !ReceiveMessage(child.get(), reply)) raise(SIGKILL);
  lock.lock();
  idle_.push_back(std::move(child));
  freed_.notify_one();
  SKUD_RETURN_IF_ERROR(StatusOf(reply));
  return std::move(*reply.mutable_image());
}

}  // namespace skud
