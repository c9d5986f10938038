#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "client/connection.h"
#include "core/base/lru_cache.h"

namespace skud {

// An open Attach stream. The daemon keeps the session's buffers for as long as this lives.
class Session {
 public:
  static absl::StatusOr<std::shared_ptr<Session>> Open(std::shared_ptr<Connection> connection,
                                                       Connection::Timeout timeout);

  explicit Session(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  const Connection& connection() const { return *connection_; }
  const std::string& id() const { return id_; }

 private:
  std::shared_ptr<Connection> connection_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::AttachRequest, v1::AttachResponse>> stream_;
  std::string id_;
};

struct Buffer::State {
  State(std::shared_ptr<Session> owner, uint64_t number, size_t size)
      : session(std::move(owner)), id(number), bytes(size) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  absl::Status Upload(std::span<const std::byte> from, size_t offset,
                      Connection::Timeout timeout) const;
  absl::Status Download(std::span<std::byte> into, size_t offset,
                        Connection::Timeout timeout) const;

  std::shared_ptr<Session> session;
  uint64_t id;
  size_t bytes;
};

struct Client::State {
  State(std::shared_ptr<Connection> opened, size_t plan_cache_size)
      : connection(std::move(opened)), plans(plan_cache_size) {}

  absl::StatusOr<std::shared_ptr<const Buffer::State>> CreateBuffer(size_t bytes,
                                                                    const CallOptions& options);

  // Makes the call.
  using Ask = std::function<absl::StatusOr<v1::PlanResponse>(const v1::PlanRequest&)>;

  // The plan that was remembered for an equal request, or else the one that `ask` gets. `origin`
  // keeps apart what has come by connections that are trusted differently, or for
  // another library.
  [[gnu::visibility("hidden")]] absl::StatusOr<Plan> PlanFor(std::string_view problem,
                                                             const CallOptions& options,
                                                             int threads, absl::string_view origin,
                                                             const Ask& ask);

  // As Connection::Trusted, but it is kept for the next caller. `lost` is one that has failed.
  [[gnu::visibility("hidden")]] absl::StatusOr<std::shared_ptr<Connection>> TrustedConnection(
      const std::string& trusted_user, Connection::Timeout timeout, const Connection* lost);

  const std::shared_ptr<Connection> connection;
  // These two are for the holder of the ForkLock.
  LruCache<Plan> plans;
  std::map<std::string, std::shared_ptr<Connection>> trusted;  // By whom they trust.
  std::mutex mutex;
  std::shared_ptr<Session> session;
};

}  // namespace skud
