#include <algorithm>
#include <exception>
#include <string>

#include "client/gpu_memory.h"
#include "client/results.h"
#include "core/plan/variant.h"
#include "skud/client.h"
#include "skud/skud.h"

// NOLINTBEGIN(readability-identifier-naming)
struct skud_client_s {
  skud::Client client;
};

struct skud_plan_s {
  skud::LoadedPlan loaded;
};

struct skud_constant_s {
  skud::ConstantTensor constant;
};

struct skud_sequence_s {
  skud::Sequence sequence;
};
// NOLINTEND(readability-identifier-naming)

namespace {

thread_local std::string last_error;
thread_local std::string last_defined;

skud::Status Null(const char* argument) {
  return {skud::StatusCode::kInvalidArgument, std::string(argument) + " is null"};
}

// No exception may cross into C.
template <typename Body>
int Report(Body body) {
  skud::Status status;
  try {
    status = body();
  } catch (const std::exception& error) {
    status = {skud::StatusCode::kInternal, error.what()};
  }
  if (!status.ok()) last_error = status.message();
  return static_cast<int>(status.code());
}

template <typename Load>
int Plan(skud_client_t* client, const char* problem, skud_plan_t** plan, Load load) {
  return Report([&] {
    if (plan == nullptr) return Null("plan");
    *plan = nullptr;
    if (client == nullptr) return Null("client");
    if (problem == nullptr) return Null("problem");
    const skud::Result<skud::LoadedPlan> loaded = load();
    if (loaded.ok()) *plan = new skud_plan_t{*loaded};
    return loaded.status();
  });
}

}  // namespace

int skud_connect(const char* address, skud_client_t** client) {
  return skud_connect_within(
      address, static_cast<int>(skud::ClientOptions().connect_timeout.count()), client);
}

int skud_connect_within(const char* address, int milliseconds, skud_client_t** client) {
  return Report([&] {
    if (client == nullptr) return Null("client");
    const auto connected =
        skud::Client::Connect({.address = address != nullptr ? address : "",
                               .connect_timeout = std::chrono::milliseconds(milliseconds)});
    *client = connected.ok() ? new skud_client_t{*connected} : nullptr;
    return connected.status();
  });
}

void skud_disconnect(skud_client_t* client) { delete client; }

int skud_plan(skud_client_t* client, const char* problem, skud_plan_t** plan) {
  return Plan(client, problem, plan, [&] { return client->client.Load(problem); });
}

int skud_plan_cpu(skud_client_t* client, const char* problem, int threads, skud_plan_t** plan) {
  return Plan(client, problem, plan,
              [&] { return client->client.LoadForCpu(problem, {}, {.threads = threads}); });
}

int skud_cpu_threads() { return skud::Client::CpuThreads(); }

int skud_cpu_thread_limit() { return skud::Client::CpuThreadLimit(); }

int skud_plan_on(skud_client_t* client, const char* problem, int gpu, int timeout_ms,
                 skud_plan_t** plan) {
  return Plan(client, problem, plan, [&] {
    return client->client.LoadOn({.gpu = gpu}, problem,
                                 {.timeout = std::chrono::milliseconds(timeout_ms)});
  });
}

int skud_plans_on(skud_client_t* client, const char* const* problems, size_t count, int gpu,
                  int timeout_ms, skud_plan_t** plans) {
  return Report([&] {
    if (plans == nullptr) return Null("plans");
    std::fill_n(plans, count, nullptr);
    if (client == nullptr) return Null("client");
    if (problems == nullptr || std::count(problems, problems + count, nullptr) > 0)
      return Null("a problem");
    const auto all = client->client.LoadAllOn({.gpu = gpu}, {problems, problems + count},
                                              {.timeout = std::chrono::milliseconds(timeout_ms)});
    for (size_t i = 0; all.ok() && i < count; ++i) {
      if (const std::optional<skud::LoadedPlan>& loaded = (*all)[i]; loaded.has_value())
        plans[i] = new skud_plan_t{*loaded};
    }
    return all.status();
  });
}

int skud_plan_is_settled(const skud_plan_t* plan) {
  if (plan == nullptr) return 0;
  const skud::Plan& facts = plan->loaded.plan();
  const bool is_final = facts.source() != skud::PlanSource::kDefault && !facts.provisional();
  return is_final || facts.variant() == skud::kNothing ? 1 : 0;
}

int skud_call(skud_client_t* client, const char* method, const char* request, int timeout_ms,
              int (*receive)(const char* response, void* context), void* context) {
  return Report([&] {
    if (client == nullptr) return Null("client");
    if (method == nullptr) return Null("method");
    if (request == nullptr) return Null("request");
    if (receive == nullptr) return Null("receive");
    return client->client.Call(
        method, request,
        [&](const std::string& response) { return receive(response.c_str(), context) == 0; },
        {.timeout = std::chrono::milliseconds(timeout_ms)});
  });
}

int skud_autotune(skud_client_t* client, const char* request,
                  const char* (*reply)(const char* response, void* context), void* context) {
  return Report([&] {
    if (client == nullptr) return Null("client");
    if (request == nullptr) return Null("request");
    if (reply == nullptr) return Null("reply");
    return client->client.Autotune(request, [&](const std::string& response) {
      const char* const next = reply(response.c_str(), context);
      return std::string(next != nullptr ? next : "");
    });
  });
}

int skud_define(skud_client_t* client, const char* toml_path, const char** name) {
  return Report([&] {
    if (client == nullptr) return Null("client");
    if (toml_path == nullptr) return Null("toml_path");
    const skud::Result<skud::DefinedOp> defined = client->client.Define(toml_path);
    last_defined = defined.ok() ? defined->name : "";
    if (name != nullptr) *name = last_defined.c_str();
    return defined.status();
  });
}

const char* skud_plan_json(const skud_plan_t* plan) {
  return plan != nullptr ? plan->loaded.plan().json().c_str() : nullptr;
}

size_t skud_plan_workspace_bytes(const skud_plan_t* plan) {
  return plan != nullptr ? plan->loaded.workspace_bytes() : 0;
}

void skud_plan_free(skud_plan_t* plan) { delete plan; }

int skud_launch(const skud_plan_t* plan, void* const* pointers, size_t count, void* stream) {
  return Report([&] {
    if (plan == nullptr) return Null("plan");
    if (pointers == nullptr) return Null("pointers");
    return plan->loaded.Launch({pointers, count}, stream);
  });
}

int skud_constant(const char* operand, const void* first, int gpu, skud_constant_t** constant) {
  return Report([&] {
    if (constant == nullptr) return Null("constant");
    *constant = nullptr;
    if (operand == nullptr) return Null("operand");
    const skud::Result<skud::ConstantTensor> copy = skud::ConstantTensor::Copy(operand, first, gpu);
    if (copy.ok()) *constant = new skud_constant_t{*copy};
    return copy.status();
  });
}

int skud_constant_read(const skud_constant_t* constant, void* first) {
  return Report(
      [&] { return constant != nullptr ? constant->constant.Read(first) : Null("constant"); });
}

size_t skud_constant_bytes(const skud_constant_t* constant) {
  return constant != nullptr ? constant->constant.bytes() : 0;
}

void skud_constant_free(skud_constant_t* constant) { delete constant; }

int skud_bind(const skud_plan_t* plan, const skud_constant_t* const* constants, size_t count,
              skud_plan_t** bound) {
  return Report([&] {
    if (bound == nullptr) return Null("bound");
    *bound = nullptr;
    if (plan == nullptr) return Null("plan");
    std::vector<skud::ConstantTensor> all;
    for (size_t i = 0; i < count; ++i) {
      if (constants == nullptr || constants[i] == nullptr) return Null("a constant");
      all.push_back(constants[i]->constant);
    }
    const skud::Result<skud::LoadedPlan> loaded = plan->loaded.Bind(all);
    if (loaded.ok()) *bound = new skud_plan_t{*loaded};
    return loaded.status();
  });
}

int skud_sequence(int arguments, const skud_step_t* steps, size_t count,
                  skud_sequence_t** sequence) {
  return Report([&] {
    if (sequence == nullptr) return Null("sequence");
    *sequence = nullptr;
    if (steps == nullptr) return Null("steps");
    std::vector<skud::Sequence::Step> all;
    for (const skud_step_t& step : std::span(steps, count)) {
      if (step.plan == nullptr || step.tensors == nullptr)
        return Null("a step's plan or its tensors");
      all.push_back({step.plan->loaded});
      for (const skud_place_t& place : std::span(step.tensors, step.count))
        all.back().tensors.push_back({place.block, place.offset_bytes});
    }
    const skud::Result<skud::Sequence> made = skud::Sequence::Create(arguments, all);
    if (made.ok()) *sequence = new skud_sequence_t{*made};
    return made.status();
  });
}

size_t skud_sequence_workspace_bytes(const skud_sequence_t* sequence) {
  return sequence != nullptr ? sequence->sequence.workspace_bytes() : 0;
}

int skud_sequence_launch(const skud_sequence_t* sequence, void* const* pointers, size_t count,
                         void* stream) {
  return Report([&] {
    if (sequence == nullptr) return Null("sequence");
    if (pointers == nullptr) return Null("pointers");
    return sequence->sequence.Launch({pointers, count}, stream);
  });
}

int skud_sequence_launch_in_steps(const skud_sequence_t* sequence, void* const* pointers,
                                  size_t count, void* stream,
                                  void (*before)(size_t step, void* context), void* context) {
  return Report([&] {
    if (sequence == nullptr) return Null("sequence");
    if (pointers == nullptr) return Null("pointers");
    if (before == nullptr) return Null("before");
    return sequence->sequence.LaunchInSteps({pointers, count}, stream,
                                            [&](size_t step) { before(step, context); });
  });
}

void skud_sequence_free(skud_sequence_t* sequence) { delete sequence; }

int skud_gpu_allocate(int gpu, size_t bytes, void** memory) {
  return Report([&] {
    if (memory == nullptr) return Null("memory");
    const absl::StatusOr<void*> allocated = skud::AllocateOnGpu(gpu, bytes);
    *memory = allocated.value_or(nullptr);
    return skud::Publish(allocated.status());
  });
}

void skud_gpu_free(int gpu, void* memory) { skud::FreeOnGpu(gpu, memory); }

int skud_gpu_wait(int gpu, void* stream) {
  return Report([&] { return skud::Publish(skud::AwaitStream(gpu, stream)); });
}

const char* skud_last_error() { return last_error.c_str(); }
