#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "skud/buffer.h"
#include "skud/export.h"
#include "skud/function.h"
#include "skud/plan.h"
#include "skud/sequence.h"
#include "skud/status.h"

namespace skud {

// The PEM files for mutual TLS, which an address beyond loopback needs. Those that are empty are
// taken from $SKUD_TLS_CERT, $SKUD_TLS_KEY and $SKUD_TLS_CA. A Unix socket uses none.
struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string authority;  // Whose signature the daemon's certificate must bear.
};

struct ClientOptions {
  // "unix:PATH" or "HOST:PORT". Empty means $SKUD_ADDRESS, or else this user's private socket.
  std::string address;
  // How long a call waits for a daemon that is starting or restarting.
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(2);
  // The deadline of each call that states none.
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
  // How many tuned plans the client remembers.
  size_t plan_cache_size = 4096;
  TlsFiles tls;
};

struct CallOptions {
  // "cpu", "cuda:N" as the daemon counts, or a GPU's UUID. Empty means its first GPU, or its CPU.
  std::string device;
  // A problem's own on_miss= overrides it. Unset means kWait for Load, and kDefault otherwise.
  std::optional<OnMiss> on_miss;
  // For GetPlan and Load: use this variant, and tune nothing.
  std::string variant;
  // For Tune: measure again, even where there is a decision.
  bool force = false;
  std::optional<std::chrono::milliseconds> timeout;
};

// For LoadForCpu.
struct CpuOptions {
  // The most threads that will run the plan. 0 means those of PyTorch or OpenMP if this process has
  // loaded one, and else as many as the affinity mask and the cgroup quota allow.
  int threads = 0;
  // A user, by name or number, whose daemon may send this process native code, besides this
  // process's own user and root. Empty means $SKUD_TRUSTED_USER.
  std::string trusted_user;
};

// For LoadOn.
struct Placement {
  static constexpr int kCpu = -1;

  int gpu = kCpu;  // As this process counts them. The plan is loaded in its primary context.
  CpuOptions cpu;
};

// Bounds the search of a user's kernel. A zero is not stated. With neither, it makes 100 trials,
// within the daemon's --tuning-budget.
struct SearchOptions {
  int trials = 0;
  std::chrono::milliseconds time{0};
};

// An op that a user has defined.
struct DefinedOp {
  std::string name;
  std::string sha256;  // Of its files.
  std::string usage;   // Such as "f32[H,W] f32[K] -> f32[H,W-K+1]".
};

// One op of an Execute call.
struct Operation {
  // `bound` has a storage for each operand, and then for each new output.
  Operation(std::string text, std::vector<Storage> bound)
      : problem(std::move(text)), storages(std::move(bound)) {}

  // Runs that very plan, whatever has been tuned since.
  Operation(const Plan& plan, std::vector<Storage> bound)
      : problem(plan.problem()), variant(plan.variant()), storages(std::move(bound)) {}

  std::string problem;
  std::string variant;
  std::vector<Storage> storages;
};

// A connection to a daemon, which it makes again if the daemon restarts. Copies share it.
// Thread-safe.
//
// A forked child keeps its parent's clients and loaded plans, and can get more from a daemon on a
// Unix socket. It has no buffers: calls that need one fail with kFailedPrecondition.
class SKUD_API Client {
 public:
  // Called as each problem's tuning ends.
  using Progress = std::function<void(const Plan& plan, size_t done, size_t total)>;

  // kUnavailable if no daemon answers.
  static Result<Client> Connect(const ClientOptions& options = {});

  // A plan that is tuned, and not provisional, is remembered: asking again makes no RPC, and gives
  // the same kernel even if the daemon has stopped or changed its mind.
  Result<Plan> GetPlan(std::string_view problem, const CallOptions& options = {}) const;
  void ClearPlanCache() const;

  // The plan for the calling thread's current GPU, ready to launch; `options.device` is not used. A
  // process with no GPU gets what LoadForCpu gives.
  Result<LoadedPlan> Load(std::string_view problem, const CallOptions& options = {}) const;

  // The plan for the CPU, ready to launch, whether or not there is a GPU; `options.device` is not
  // used. Its kernels are native code, so the daemon must be a trusted user's, on a Unix socket:
  // otherwise it is kPermissionDenied. kFailedPrecondition if the plan is one of the daemon's own
  // loops, because it has no compiler or that was pinned.
  Result<LoadedPlan> LoadForCpu(std::string_view problem, const CallOptions& options = {},
                                const CpuOptions& cpu = {}) const;

  // For a framework, which knows where its tensors lie and has an allocator. It is as Load or
  // LoadForCpu, but the plan has no workspace of its own: a launch that needs one must be given it.
  Result<LoadedPlan> LoadOn(const Placement& placement, std::string_view problem,
                            const CallOptions& options = {}) const;

  // The same for several problems, in one round trip. Where it gives no plan, LoadOn tells why, or
  // gets one.
  Result<std::vector<std::optional<LoadedPlan>>> LoadAllOn(const Placement& placement,
                                                           const std::vector<std::string>& problems,
                                                           const CallOptions& options = {}) const;

  // The count of threads that LoadForCpu would plan for, on this thread, if it were given 0.
  static int CpuThreads();

  // This thread's limit in PyTorch or OpenMP, or 0 if no plan has found one. It is quick, and a
  // change in it calls for asking CpuThreads again.
  static int CpuThreadLimit();

  // Calls any method of skud.v1.Skud that takes one request, such as "Explain". The request and
  // each message of the answer are in protobuf's JSON mapping. `receive` may end the call, with
  // kCancelled, by returning false. Of the options only the timeout is used.
  Status Call(std::string_view method, std::string_view request,
              const std::function<bool(const std::string& response)>& receive,
              const CallOptions& options = {}) const;

  // Waits for the winners. If any problem is bad, none is tuned.
  Result<std::vector<Plan>> Tune(const std::vector<std::string>& problems,
                                 const CallOptions& options = {},
                                 const Progress& progress = {}) const;

  // The same, with a budget for each search.
  Result<std::vector<Plan>> TuneWithin(const SearchOptions& search,
                                       const std::vector<std::string>& problems,
                                       const CallOptions& options = {},
                                       const Progress& progress = {}) const;

  // The configuration for one key of a function. If no one has tuned the key, and no other process
  // is doing so, `take` is called for each step, on this thread. An exception from it gives the
  // tuning up, and is thrown on. A configuration that ends or hangs its process twice is never
  // asked for again. A later call may race a provisional winner once more. With no `take` nothing
  // is tuned, and a miss gives the default. Each call is an RPC, so keep the answer.
  Result<FunctionChoice> Autotune(
      const TunedFunction& function,
      const std::function<StepResult(FunctionStep, const Configuration&)>& take) const;

  // The same in protobuf's JSON mapping: `reply` gets each AutotuneResponse, and gives the next
  // AutotuneRequest, or "" after the last.
  Status Autotune(std::string_view request,
                  const std::function<std::string(const std::string& response)>& reply) const;

  // Adds the op of a TOML file, in place of any of that name. Only the daemon's own user or root
  // may, over a Unix socket. Plans that are loaded already keep the old kernel. This process
  // goes on getting what it has defined, even if another defines that name.
  Result<DefinedOp> Define(const std::string& toml_path) const;
  Status Undefine(const std::string& name) const;
  Result<std::vector<DefinedOp>> Definitions() const;

  // It starts as zeros.
  Result<Buffer> CreateBuffer(size_t bytes, const CallOptions& options = {}) const;

  // Runs the operations in the daemon, in order, and returns the plan of each. If any is bad, none
  // runs. Small host storages travel with the call, and large ones are streamed.
  Result<std::vector<Plan>> Execute(const std::vector<Operation>& operations,
                                    const CallOptions& options = {}) const;

  struct State;

 private:
  explicit Client(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace skud
