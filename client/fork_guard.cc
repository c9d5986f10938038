#include "client/fork_guard.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <set>
#include <string>

#include "absl/strings/numbers.h"

namespace skud {
namespace {

std::atomic<bool> is_watching = false;
std::atomic<bool> is_forked_child = false;
std::set<std::string>* peers = nullptr;  // For the holder of the ForkLock.

// Empty unless it is a Unix socket with a path.
std::string PeerOf(int descriptor) {
  sockaddr_un peer{};
  socklen_t size = sizeof(peer) - 1;
  getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &size);
  return peer.sun_family == AF_UNIX ? peer.sun_path : "";
}

// Each number stays taken, since objects that the child inherits still have it.
void InChild() {
  is_forked_child = is_watching.load();
  if (peers == nullptr) return;
  const Descriptor nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", no_proc)) {
    int descriptor = 0;
    if (absl::SimpleAtoi(entry.path().filename().native(), &descriptor) &&
        peers->contains(PeerOf(descriptor)))
      dup3(nothing.get(), descriptor, O_CLOEXEC);
  }
}

[[maybe_unused]] const int kRegistered = pthread_atfork(nullptr, nullptr, InChild);

}  // namespace

void WatchForForks() { is_watching = true; }

bool IsForkedChild() { return is_forked_child; }

void HangUpInChildren(const Descriptor& socket) {
  const std::string peer = PeerOf(socket.get());
  if (peer.empty()) return;
  const ForkLock lock;
  if (peers == nullptr) peers = new std::set<std::string>;
  peers->insert(peer);
}

}  // namespace skud
