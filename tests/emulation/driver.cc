// libcuda, emulated. Memory is the host's, work is done as it is queued, and time is simulated, so
// a race has the same result on any machine: a launch costs more the more threads it has.
//
// It reads these from the environment:
//   SKUD_EMULATED_GPUS      how many there are (1)
//   SKUD_EMULATED_MEMORY    the bytes that each process may allocate on each (1 GiB)
//   SKUD_EMULATED_NEIGHBOUR a file that says how many of those another program has taken
//   SKUD_EMULATED_SMS       how many each has (2)
//   SKUD_EMULATED_L2        its bytes (16 KiB)
//   SKUD_EMULATED_START_MS  how long a context takes to make (0)
//   SKUD_EMULATED_TRACE     a file that gets a line "PID CALL" for each cuInit and cuMemGetInfo
//   SKUD_EMULATED_DRIVER    its version (13000)
//   SKUD_EMULATED_BUSY      a file; while it exists, launches take three times as long
//   SKUD_EMULATED_PDL_NS    the overhead of a dependent launch (1500), where another's is 2000
//   SKUD_EMULATED_CONTEXTS  a folder in which each live context has a file named PID.DEVICE
//   SKUD_EMULATED_MISHAP    a file, which the next launch of a saboteur removes. It holds
//                           the CUresult that the launch ends with, or "hang", "kill" or "stop"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/cuda/api.h"
#include "skud/export.h"
#include "tests/emulation/block.h"

namespace skud::cu {

struct ContextHandle {
  int references = 0;
  uint64_t id = 0;
  size_t used_bytes = 0;
};

struct UserObjectHandle {
  std::shared_ptr<void> object;
};

struct GraphHandle {
  std::vector<std::function<void()>> work;
  std::vector<std::shared_ptr<void>> objects;
};

struct StreamHandle {
  std::unique_ptr<GraphHandle> capture;
  bool is_global = false;
};

struct EventHandle {
  double time_us = 0;
};

namespace {

constexpr Result kInvalidValue = 1;
constexpr Result kNoDevice = 100;
constexpr Result kInvalidImage = 200;
constexpr Result kInvalidContext = 201;
constexpr Result kNotFound = 500;
constexpr Result kLaunchFailed = 719;
constexpr Result kCaptureUnsupported = 900;
constexpr Result kCaptureInvalidated = 901;

std::mutex mutex;
std::array<ContextHandle, 8> contexts;
std::map<Address, std::pair<size_t, Context>> allocations;
std::set<Function> saboteurs;
thread_local std::vector<Context> context_stack;
thread_local bool is_capturing = false;
thread_local int capture_mode = kCaptureGlobal;
std::atomic<int> global_captures = 0;
std::atomic<bool> is_capture_spoilt = false;
Result sticky_error = kSuccess;
double clock_us = 0;
uint64_t last_context_id = 0;

int64_t Setting(const char* name, int64_t usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtoll(text, nullptr, 10) : usual;
}

size_t MemoryBytes() { return Setting("SKUD_EMULATED_MEMORY", 1 << 30); }

void Trace(const char* call) {
  if (const char* path = std::getenv("SKUD_EMULATED_TRACE"))
    std::ofstream(path, std::ios::app) << absl::StrCat(getpid(), " ", call, "\n");
}

void MarkContext(Device device, bool live) {
  const char* folder = std::getenv("SKUD_EMULATED_CONTEXTS");
  if (folder == nullptr) return;
  const std::string path = absl::StrCat(folder, "/", getpid(), ".", device);
  if (live) {
    std::ofstream(path).put('\n');
  } else {
    std::filesystem::remove(path);
  }
}

void SufferAnyMishap() {
  const char* path = std::getenv("SKUD_EMULATED_MISHAP");
  std::string mishap;
  if (path == nullptr || !(std::ifstream(path) >> mishap) || unlink(path) != 0) return;
  while (mishap == "hang") pause();
  if (mishap == "kill") raise(SIGKILL);
  if (mishap == "stop") {  // As when a job or a virtual machine is suspended.
    kill(getppid(), SIGSTOP);
    raise(SIGSTOP);
    return;
  }
  sticky_error = std::stoi(mishap);
}

template <typename T, typename V>
Result Give(T* out, V value) {
  *out = static_cast<T>(value);
  return kSuccess;
}

// For calls that need a current context, which must be sound.
template <typename Body>
Result InContext(Body body) {
  if (context_stack.empty()) return kInvalidContext;
  const std::lock_guard lock(mutex);
  if (context_stack.back()->references == 0) return kInvalidContext;
  return sticky_error != kSuccess ? sticky_error : body();
}

// For those of them that spoil a capture: this thread's, or any thread's in the global mode.
template <typename Body>
Result Uncaptured(Body body) {
  const bool is_barred = is_capturing || (capture_mode == kCaptureGlobal && global_captures > 0);
  if (!is_barred || capture_mode == kCaptureRelaxed) return InContext(body);
  is_capture_spoilt = true;
  return kCaptureUnsupported;
}

Result Queue(Stream stream, std::function<void()> work) {
  return InContext([&] {
    if (stream != nullptr && stream->capture != nullptr) {
      stream->capture->work.push_back(std::move(work));
    } else {
      work();
    }
    return kSuccess;
  });
}

template <typename T>
Result Destroy(T* handle) {
  delete handle;
  return kSuccess;
}

Result GetErrorName(Result result, const char** name) {
  return Give(name, result == kLaunchFailed ? "CUDA_ERROR_LAUNCH_FAILED" : "CUDA_ERROR_EMULATED");
}
Result Init(unsigned /*flags*/) {
  Trace("cuInit");
  return Setting("SKUD_EMULATED_GPUS", 1) > 0 ? kSuccess : kNoDevice;
}
Result DriverGetVersion(int* version) {
  return Give(version, Setting("SKUD_EMULATED_DRIVER", 13000));
}
Result DeviceGetCount(int* count) { return Give(count, Setting("SKUD_EMULATED_GPUS", 1)); }
Result DeviceGet(Device* device, int ordinal) { return Give(device, ordinal); }
Result DeviceTotalMem(size_t* bytes, Device /*device*/) { return Give(bytes, MemoryBytes()); }
Result DeviceGetUuid(Uuid* uuid, Device device) {
  return Give(uuid, Uuid{{0xE0, static_cast<unsigned char>(device)}});
}

Result DeviceGetName(char* name, int length, Device /*device*/) {
  std::strncpy(name, "Emulated GPU", length);
  return kSuccess;
}

Result DeviceGetAttribute(int* value, int attribute, Device /*device*/) {
  static const std::map<int, int64_t> values{
      {kMultiprocessorCount, Setting("SKUD_EMULATED_SMS", 2)},
      {kComputeMode, 0},
      {kMemoryClockKhz, 30'000},
      {kMemoryBusBits, 512},
      {kL2CacheBytes, Setting("SKUD_EMULATED_L2", 16 << 10)},
      {kCapabilityMajor, 9},
      {kCapabilityMinor, 0}};
  return values.contains(attribute) ? Give(value, values.at(attribute)) : kInvalidValue;
}

Result DevicePrimaryCtxRetain(Context* context, Device device) {
  const std::lock_guard lock(mutex);
  if (contexts.at(device).references++ == 0) {
    contexts[device].id = ++last_context_id;
    std::this_thread::sleep_for(std::chrono::milliseconds(Setting("SKUD_EMULATED_START_MS", 0)));
  }
  MarkContext(device, true);
  return Give(context, &contexts[device]);
}

Result DevicePrimaryCtxRelease(Device device) {
  const std::lock_guard lock(mutex);
  if (--contexts.at(device).references == 0) MarkContext(device, false);
  return kSuccess;
}

Result CtxGetCurrent(Context* context) {
  return Give(context, context_stack.empty() ? nullptr : context_stack.back());
}
Result CtxGetId(Context context, uint64_t* id) { return Give(id, context->id); }
Result CtxGetDevice(Device* device) {
  return InContext([&] { return Give(device, context_stack.back() - contexts.data()); });
}

Result CtxPushCurrent(Context context) {
  context_stack.push_back(context);
  return kSuccess;
}

Result CtxPopCurrent(Context* context) {
  *context = context_stack.back();
  context_stack.pop_back();
  return kSuccess;
}

Result MemGetInfo(size_t* free, size_t* total) {
  Trace("cuMemGetInfo");
  *total = MemoryBytes();
  size_t taken = 0;
  if (const char* path = std::getenv("SKUD_EMULATED_NEIGHBOUR")) std::ifstream(path) >> taken;
  return InContext([&] {
    return Give(free, *total - std::min(*total, taken + context_stack.back()->used_bytes));
  });
}

Result MemAlloc(Address* address, size_t bytes) {
  return Uncaptured([&] {
    void* memory = nullptr;
    size_t& used = context_stack.back()->used_bytes;
    if (bytes == 0) return kInvalidValue;
    if (bytes > MemoryBytes() - used || posix_memalign(&memory, 256, bytes) != 0)
      return kOutOfMemory;
    allocations[*address = std::bit_cast<Address>(memory)] = {bytes, context_stack.back()};
    used += bytes;
    return kSuccess;
  });
}

Result MemFree(Address address) {
  return Uncaptured([&] {
    context_stack.back()->used_bytes -= allocations.extract(address).mapped().first;
    std::free(std::bit_cast<void*>(address));
    return kSuccess;
  });
}

Result MemHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  static auto& pinned = *new std::list<std::vector<std::byte>>;
  return Uncaptured([&] { return Give(memory, pinned.emplace_back(bytes, std::byte{7}).data()); });
}

Result PointerGetAttribute(void* value, int attribute, Address address) {
  const std::lock_guard lock(mutex);
  const auto after = allocations.upper_bound(address);
  if (attribute != kPointerDeviceOrdinal || after == allocations.begin()) return kInvalidValue;
  const auto& [start, allocation] = *std::prev(after);
  if (address - start >= allocation.first) return kInvalidValue;
  return Give(static_cast<int*>(value), allocation.second - contexts.data());
}

Result MemcpyDtoHAsync(void* to, Address from, size_t bytes, Stream stream) {
  return Queue(stream, [=] { std::memcpy(to, std::bit_cast<void*>(from), bytes); });
}
Result MemcpyDtoDAsync(Address to, Address from, size_t bytes, Stream stream) {
  return MemcpyDtoHAsync(std::bit_cast<void*>(to), from, bytes, stream);
}
Result MemcpyHtoDAsync(Address to, const void* from, size_t bytes, Stream stream) {
  return MemcpyDtoDAsync(to, std::bit_cast<Address>(from), bytes, stream);
}
Result MemsetD8Async(Address to, unsigned char value, size_t bytes, Stream stream) {
  return Queue(stream, [=] { std::memset(std::bit_cast<void*>(to), value, bytes); });
}

Result ModuleLoadData(Module* module, const void* image) {
  return Uncaptured([&] {
    static int serial = 0;
    const auto path = std::filesystem::temp_directory_path() /
                      absl::StrCat("skud-kernel-", getpid(), "-", ++serial);
    EmulatedImage header{};
    std::memcpy(&header, image, sizeof(header));
    std::ofstream(path, std::ios::binary)
        .write(static_cast<const char*>(image) + sizeof(header),
               static_cast<std::streamsize>(header.bytes));
    *module = static_cast<Module>(dlopen(path.c_str(), RTLD_NOW));
    std::filesystem::remove(path);
    return *module != nullptr ? kSuccess : kInvalidImage;
  });
}

Result ModuleUnload(Module module) {
  return Uncaptured([&] { return dlclose(module); });
}

Result ModuleGetFunction(Function* function, Module module, const char* name) {
  *function = static_cast<Function>(dlsym(module, absl::StrCat(name, "_emulated").c_str()));
  const std::lock_guard lock(mutex);
  if (std::string_view(name) == "skud_saboteur") saboteurs.insert(*function);
  return *function != nullptr ? kSuccess : kNotFound;
}

std::map<Function, int> allowed_shared_bytes;

// With the limit of the GPUs that have least.
Result FuncSetAttribute(Function function, int attribute, int value) {
  if (attribute != kMaxDynamicSharedBytes || value > 99 << 10) return kInvalidValue;
  const std::lock_guard lock(mutex);
  allowed_shared_bytes[function] = value;
  return kSuccess;
}

bool AllowsShared(Function function, int bytes) {
  const std::lock_guard lock(mutex);
  return bytes <= std::max(allowed_shared_bytes[function], kUnaskedSharedBytes);
}

Result LaunchKernelEx(const LaunchConfig* config, Function function, void** parameters,
                      void** /*extra*/) {
  const EmulatedIndex grid{config->grid[0], config->grid[1], config->grid[2]};
  const EmulatedIndex block{config->block[0], config->block[1], config->block[2]};
  const unsigned blocks = emulation::CountOf(grid);
  const unsigned threads = emulation::CountOf(block);
  const unsigned shared_bytes = config->shared_bytes;
  if (blocks == 0 || threads == 0 || threads > 1024 || block.z > 64 ||
      std::max(grid.y, grid.z) > 65535 || !AllowsShared(function, static_cast<int>(shared_bytes)))
    return kInvalidValue;
  const bool is_dependent =
      config->attribute_count == 1 && config->attributes[0].id == kProgrammaticStreamSerialization;
  const auto* kernel = reinterpret_cast<const EmulatedKernel*>(function);
  std::vector<std::vector<char>> copies;
  for (int i = 0; i < kernel->parameter_count; ++i) {
    const char* first = static_cast<const char*>(parameters[i]);
    copies.emplace_back(first, first + kernel->parameter_bytes[i]);
  }
  return Queue(config->stream, [=]() mutable {
    std::vector<void*> addresses(copies.size());
    std::ranges::transform(copies, addresses.begin(),
                           [](std::vector<char>& copy) { return copy.data(); });
    if (saboteurs.contains(function)) SufferAnyMishap();
    if (!emulation::RunGrid(*kernel, addresses.data(), grid, block, shared_bytes))
      sticky_error = kLaunchFailed;
    const char* busy = std::getenv("SKUD_EMULATED_BUSY");
    const double slowdown = busy != nullptr && std::filesystem::exists(busy) ? 3 : 1;
    const int64_t overhead_ns = is_dependent ? Setting("SKUD_EMULATED_PDL_NS", 1500) : 2000;
    clock_us += slowdown * (1e-3 * static_cast<double>(overhead_ns) + 0.01 * blocks * threads);
  });
}

Result StreamCreate(Stream* stream, unsigned /*flags*/) {
  return InContext([&] { return Give(stream, new StreamHandle); });
}
Result StreamDestroy(Stream stream) { return Destroy(stream); }
Result StreamSynchronize(Stream /*stream*/) {
  return Uncaptured([] { return kSuccess; });
}

Result StreamGetCaptureInfo(Stream stream, int* status, uint64_t* /*id*/, Graph* graph,
                            const void** /*nodes*/, const void** /*edges*/, size_t* /*count*/) {
  *graph = stream != nullptr && reinterpret_cast<uintptr_t>(stream) > kStreamPerThread
               ? stream->capture.get()
               : nullptr;
  return Give(status, *graph != nullptr ? kCaptureActive : 0);
}

Result UserObjectCreate(UserObject* object, void* pointer, void (*destroy)(void*), unsigned count,
                        unsigned flags) {
  if (count != 1 || flags != kUserObjectNoDestructorSync) return kInvalidValue;
  return Give(object, new UserObjectHandle{{pointer, destroy}});
}

Result GraphRetainUserObject(Graph graph, UserObject object, unsigned count, unsigned flags) {
  if (count != 1 || flags != kGraphUserObjectMove) return kInvalidValue;
  graph->objects.push_back(object->object);
  return Destroy(object);
}

Result StreamBeginCapture(Stream stream, int mode) {
  return Uncaptured([&] {
    *stream = {std::make_unique<GraphHandle>(), mode == kCaptureGlobal};
    global_captures += stream->is_global ? 1 : 0;
    is_capture_spoilt = false;
    return Give(&is_capturing, true);
  });
}

Result StreamEndCapture(Stream stream, Graph* graph) {
  is_capturing = false;
  global_captures -= stream->is_global ? 1 : 0;
  std::unique_ptr<GraphHandle> captured = std::move(stream->capture);
  return is_capture_spoilt ? kCaptureInvalidated : Give(graph, captured.release());
}

Result ThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return kSuccess;
}

Result GraphInstantiateWithFlags(GraphExec* executable, Graph graph, uint64_t /*flags*/) {
  return Give(executable, reinterpret_cast<GraphExec>(new GraphHandle(*graph)));
}

Result GraphLaunch(GraphExec executable, Stream stream) {
  return Queue(stream, [executable] {
    for (const auto& work : reinterpret_cast<Graph>(executable)->work) work();
  });
}

Result GraphDestroy(Graph graph) { return Destroy(graph); }
Result GraphExecDestroy(GraphExec executable) {
  return Destroy(reinterpret_cast<Graph>(executable));
}
Result EventCreate(Event* event, unsigned /*flags*/) {
  return InContext([&] { return Give(event, new EventHandle); });
}
Result EventDestroy(Event event) { return Destroy(event); }
Result EventRecord(Event event, Stream stream) {
  return Queue(stream, [event] { event->time_us = clock_us; });
}
Result EventElapsedTime(float* milliseconds, Event start, Event stop) {
  return Give(milliseconds, (stop->time_us - start->time_us) / 1e3);
}

Result Lookup(const std::string& symbol, void** address) {
#define SKUD_OFFER(name, ...) \
  {"cu" #name, reinterpret_cast<void*>(static_cast<Result (*)(__VA_ARGS__)>(name))},
  static const std::map<std::string, void*> functions{SKUD_CUDA_FUNCTIONS(SKUD_OFFER)};
#undef SKUD_OFFER
  return functions.contains(symbol) ? Give(address, functions.at(symbol)) : kNotFound;
}

}  // namespace
}  // namespace skud::cu

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" SKUD_API int cuGetProcAddress_v2(const char* symbol, void** address, int /*version*/,
                                            uint64_t /*flags*/, int* /*status*/) {
  return skud::cu::Lookup(symbol, address);
}

int skud_emulated_queue(void* stream, const void* work, double time_us) {
  return skud::cu::Queue(static_cast<skud::cu::Stream>(stream),
                         [time_us, copy = *static_cast<const std::function<void()>*>(work)] {
                           copy();
                           skud::cu::clock_us += time_us;
                         });
}
