#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/file.h"
#include "core/base/file_lock.h"

namespace skud {

// The sockets of one address, and a thread that takes their connections. gRPC's own never accepts
// again once it has run out of descriptors, and does not notice that its socket has been removed.
class Acceptor {
 public:
  using Take = std::function<void(int listener, Descriptor connection)>;

  // A Unix socket is open to its owner, and to `group` if there is one. AlreadyExists if another
  // daemon has it.
  static absl::StatusOr<std::unique_ptr<Acceptor>> Claim(const std::string& address,
                                                         std::optional<gid_t> group);

  Acceptor(std::string address, std::optional<gid_t> group);
  ~Acceptor() { Stop(); }

  absl::Status Start(Take take);

  // With the port that was chosen, if it was 0.
  const std::string& address() const { return address_; }

  // Not OK once another daemon has taken the address. Thread-safe.
  absl::Status health() const;

  // Whether any connection has been open since the last call. Thread-safe.
  bool WasUsed();

  // Closes the sockets, and removes a Unix one.
  void Stop();

 private:
  absl::Status ListenOnPath(const std::filesystem::path& path);
  absl::Status ListenOnPort();
  void Run(const Take& take, const std::stop_token& stop);
  void Restore(const std::filesystem::path& path);

  std::string address_;
  const std::optional<std::filesystem::path> path_;
  const std::optional<gid_t> group_;
  FileLock lock_;
  std::optional<FileId> socket_id_;
  std::vector<Descriptor> sockets_;
  absl::Status last_logged_;
  std::atomic<bool> is_displaced_ = false;
  std::mutex mutex_;
  std::map<int, ino_t> connections_;  // gRPC closes them, and does not tell.
  std::jthread thread_;
};

}  // namespace skud
