#include "server/fleet/link.h"

#include "core/base/log.h"

namespace skud {
namespace {

// A server that takes connections and then hangs costs each try a timeout, so those are rarer.
constexpr int kPeriodsAfterAHang = 3;

constexpr size_t kMaxJobs = 4096;

}  // namespace

FleetLink::FleetLink(Options options, Duties duties)
    : options_(std::move(options)),
      duties_(std::move(duties)),
      state_(options_.url.empty() ? State::kOff : State::kConnecting) {
  if (state_ != State::kOff)
    thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

FleetLink::~FleetLink() = default;

void FleetLink::Post(Job job) {
  std::unique_lock lock(mutex_);
  absl::Status refusal = trouble_;
  if (state_ == State::kOff)
    refusal = absl::UnavailableError("this daemon was started with no --fleet");
  if (jobs_.size() == kMaxJobs) refusal = TooSlow();
  if (refusal.ok()) {
    jobs_.push_back(std::move(job));
    posted_.notify_one();
    return;
  }
  lock.unlock();
  job(refusal).IgnoreError();
}

FleetLink::State FleetLink::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

absl::Status FleetLink::trouble() const {
  const std::lock_guard lock(mutex_);
  return trouble_;
}

// Polls, calls and background work take turns, so that none can starve another.
void FleetLink::Run(const std::stop_token& stop) {
  while (true) {
    if (!stop.stop_requested() && Clock::now() >= next_poll_) {
      const absl::Status polled = Poll();
      next_poll_ = Clock::now() + absl::ToChronoMilliseconds(options_.poll_period);
      if (!polled.ok()) GoDown(polled);
    }
    bool has_more = false;
    if (fleet_ && !stop.stop_requested()) {
      const absl::StatusOr<bool> stepped = duties_.step(*fleet_);
      Note(stepped.status());
      has_more = stepped.value_or(false);
    }

    std::unique_lock lock(mutex_);
    if (!has_more) posted_.wait_until(lock, stop, next_poll_, [&] { return !jobs_.empty(); });
    if (jobs_.empty() || !fleet_) {
      if (stop.stop_requested()) return;
      continue;
    }
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    Note(job(&*fleet_));
  }
}

absl::Status FleetLink::Poll() {
  if (!fleet_) {
    SKUD_ASSIGN_OR_RETURN(fleet_, FleetStore::Connect(options_.url, options_.timeout));
  }
  FleetStore& fleet = *fleet_;  // NOLINT(bugprone-unchecked-optional-access)
  SKUD_ASSIGN_OR_RETURN(const FleetStore::State found, fleet.GetState());
  SKUD_RETURN_IF_ERROR(duties_.poll(fleet, found));
  const State state = found.writable ? State::kUp : State::kReadOnly;
  std::unique_lock lock(mutex_);
  trouble_ = absl::OkStatus();
  const bool has_changed = std::exchange(state_, state) != state;
  lock.unlock();
  if (has_changed) {
    last_logged_ = absl::OkStatus();
    LogInfo("the fleet is up", found.writable ? "" : ", and read-only for this node");
  }
  return absl::OkStatus();
}

void FleetLink::Note(const absl::Status& status) {
  if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) return GoDown(status);
  if (!status.ok() && std::exchange(last_logged_, status) != status)
    LogWarning("could not keep in step with the fleet: ", status.message());
}

void FleetLink::GoDown(const absl::Status& cause) {
  fleet_.reset();
  if (absl::IsDeadlineExceeded(cause))
    next_poll_ =
        Clock::now() + absl::ToChronoMilliseconds(kPeriodsAfterAHang * options_.poll_period);
  const absl::Status trouble =
      absl::UnavailableError(absl::StrCat("the fleet is down: ", cause.message()));
  if (std::exchange(last_logged_, trouble) != trouble) LogWarning(trouble.message());
  std::unique_lock lock(mutex_);
  state_ = State::kDown;
  trouble_ = trouble;
  const std::deque<Job> refused = std::exchange(jobs_, {});
  lock.unlock();
  for (const Job& job : refused) job(trouble).IgnoreError();
}

}  // namespace skud
