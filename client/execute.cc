#include <algorithm>
#include <map>

#include "client/client_state.h"
#include "client/plan_state.h"
#include "client/results.h"
#include "core/base/status.h"

namespace skud {

// Turns the storages of one Execute call into those of its request, and brings the results back.
class StorageTable {
 public:
  StorageTable(Client::State& client, const CallOptions& options)
      : client_(client), options_(options) {}

  // The storage's index in the request.
  uint32_t Add(const Storage& storage) {
    const std::span<const std::byte> host =
        storage.fetched_.empty() ? storage.sent_ : storage.fetched_;
    const Identity identity =
        storage.buffer_ ? Identity(storage.buffer_.get(), 0) : Identity(host.data(), host.size());
    const auto [found, is_new] = indices_.try_emplace(identity, storages_.size());
    // Its first use says whether it is sent, and any use may ask for it back.
    if (is_new) storages_.push_back(storage);
    if (!storage.fetched_.empty()) storages_[found->second].fetched_ = storage.fetched_;
    return found->second;
  }

  absl::Status Send(v1::ExecuteRequest& request) {
    size_t room = kInlineBytes;
    for (Storage& storage : storages_) {
      v1::Storage& message = *request.add_storages();
      const size_t bytes = std::max(storage.sent_.size(), storage.fetched_.size());
      if (storage.buffer_ == nullptr && bytes <= room) {
        room -= bytes;
        message.set_zeros(static_cast<int64_t>(bytes));
        if (!storage.sent_.empty()) message.set_data(storage.sent_.data(), bytes);
        message.set_read_back(!storage.fetched_.empty());
        continue;
      }
      if (storage.buffer_ == nullptr) {
        SKUD_ASSIGN_OR_RETURN(storage.buffer_, client_.CreateBuffer(bytes, options_));
        if (!storage.sent_.empty())
          SKUD_RETURN_IF_ERROR(storage.buffer_->Upload(storage.sent_, 0, options_.timeout));
      }
      SKUD_RETURN_IF_ERROR(CheckNotForked());
      const std::string& session = storage.buffer_->session->id();
      if (!request.session().empty() && request.session() != session) {
        return Invalid(
            "the buffers are of different clients, or from before and after a restart of the "
            "daemon");
      }
      request.set_session(session);
      message.set_buffer(storage.buffer_->id);
    }
    return absl::OkStatus();
  }

  absl::Status Fetch(const v1::ExecuteResponse& response) {
    for (int i = 0; i < std::ssize(storages_); ++i) {
      const std::span<std::byte> into = storages_[i].fetched_;
      if (into.empty()) continue;
      if (storages_[i].buffer_ != nullptr) {
        SKUD_RETURN_IF_ERROR(storages_[i].buffer_->Download(into, 0, options_.timeout));
      } else if (i < response.contents_size() && response.contents(i).size() == into.size()) {
        response.contents(i).copy(reinterpret_cast<char*>(into.data()), into.size());
      } else {
        return absl::InternalError(absl::StrCat("the daemon did not return storage ", i));
      }
    }
    return absl::OkStatus();
  }

 private:
  using Identity = std::pair<const void*, size_t>;

  // Half of what a message may hold, which leaves room for the problems.
  static constexpr size_t kInlineBytes = 2 << 20;

  Client::State& client_;
  const CallOptions& options_;
  std::map<Identity, uint32_t> indices_;
  std::vector<Storage> storages_;
};

Result<std::vector<Plan>> Client::Execute(const std::vector<Operation>& operations,
                                          const CallOptions& options) const {
  StorageTable table(*state_, options);
  v1::ExecuteRequest request;
  request.set_device(options.device);
  request.set_on_miss(static_cast<v1::OnMiss>(options.on_miss.value_or(OnMiss::kDefault)));
  for (const Operation& operation : operations) {
    SKUD_PUBLISH_IF_ERROR(CheckText({operation.problem, operation.variant, options.device}));
    v1::Operation& message = *request.add_operations();
    message.set_problem(operation.problem);
    message.set_variant(operation.variant);
    for (const Storage& storage : operation.storages) message.add_storages(table.Add(storage));
  }
  SKUD_PUBLISH_IF_ERROR(table.Send(request));
  // With no buffers the call changes nothing in the daemon, so it can safely be made again.
  const Connection& connection = *state_->connection;
  absl::StatusOr<v1::ExecuteResponse> response =
      request.session().empty()
          ? connection.Call(&Connection::Stub::Execute, request, options.timeout)
          : connection.CallOnce(&Connection::Stub::Execute, request, options.timeout);
  SKUD_PUBLISH_IF_ERROR(response.status());
  SKUD_PUBLISH_IF_ERROR(table.Fetch(*response));
  std::vector<Plan> plans;
  for (v1::Plan& plan : *response->mutable_plans()) plans.push_back(MakePlan(std::move(plan)));
  return plans;
}

}  // namespace skud
