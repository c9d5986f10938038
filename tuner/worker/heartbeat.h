#pragma once

#include <atomic>
#include <cstdint>

namespace skud {

enum class Activity : uint8_t {
  kSettingUp,  // Making operands, running the plain variant or the reference, and comparing.
  kCompiling,
  kRunningCandidate,
  kStartingLibrary,   // A candidate's first call of a library, which may load much of it from disk.
  kRunningReference,  // A reference program.
};

// What a worker is doing, in memory that its daemon also maps. So telling it disturbs no timing.
class Heartbeat {
 public:
  struct Beat {
    uint32_t step;  // Each new piece of work has another.
    Activity activity;
  };

  // Marks an activity, and then the setting up that follows it.
  class Scope {
   public:
    Scope(Heartbeat& heartbeat, Activity activity) : heartbeat_(heartbeat) {
      heartbeat.Begin(activity);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { heartbeat_.Begin(Activity::kSettingUp); }

   private:
    Heartbeat& heartbeat_;
  };

  // For work that no one watches.
  static Heartbeat& Unwatched() {
    static Heartbeat heartbeat;
    return heartbeat;
  }

  void Begin(Activity activity) {
    word_ = ((word_ >> 8) + 1) << 8 | static_cast<uint32_t>(activity);
  }

  Beat Read() const {
    const uint32_t word = word_;
    return {word >> 8, static_cast<Activity>(word & 0xFF)};
  }

 private:
  std::atomic<uint32_t> word_ = 0;
};

}  // namespace skud
