// NVRTC, emulated: the host's compiler builds the same source, with sanitizers, into a shared
// library. What it builds is kept in the build folder, so that all tests share it.
//
// SKUD_EMULATED_COMPILER in the environment is its minor version (1). Version 404 compiles nothing,
// as when its builtins are missing.

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <regex>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/base/file.h"
#include "core/base/hash.h"
#include "skud/export.h"
#include "tests/emulation/shim.h"

namespace {

namespace fs = std::filesystem;

constexpr int kCompilationFailed = 6;
constexpr char kFlags[] =
    " -std=c++20 -O0 -fsanitize=address,undefined -fno-sanitize=vptr,null,pointer-overflow "
    "-fno-sanitize-recover=all"
    " -fno-sanitize-address-use-after-scope -fno-strict-aliasing -ffp-contract=off -fno-exceptions"
    " -fPIC -shared -nostdlib -pipe -fvisibility=hidden -DSKUD_EMULATED_KERNEL -include '" SKUD_SHIM
    "'";

struct Program {
  std::map<std::string, std::string> files;
  std::string flags;
  std::string log;
  std::string image;
};

std::string Read(const fs::path& path) { return skud::ReadFile(path, 1 << 30).value_or(""); }

// Leaves the library at `cached`, unless the source does not compile.
void Build(Program& program, const fs::path& cached) {
  static std::atomic<int> serial = 0;
  const fs::path folder = absl::StrCat(cached.string(), ".", getpid(), "-", ++serial);
  for (const auto& [name, text] : program.files) {
    fs::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << text;
  }
  const std::string command = absl::StrCat("cd '", folder.string(), "' && '" SKUD_HOST_COMPILER "'",
                                           program.flags, " -I. kernel.cc -o kernel.so 2>log");
  if (std::system(command.c_str()) == 0) fs::rename(folder / "kernel.so", cached);
  program.log = Read(folder / "log");
  fs::remove_all(folder);
}

int Size(const std::string& bytes, size_t* size) {
  *size = bytes.size();
  return 0;
}

int Copy(const std::string& bytes, char* into) {
  bytes.copy(into, bytes.size());
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

SKUD_API int nvrtcVersion(int* major, int* minor) {
  const char* setting = std::getenv("SKUD_EMULATED_COMPILER");
  *major = 0;
  *minor = setting != nullptr ? std::stoi(setting) : 1;
  return 0;
}

SKUD_API int nvrtcGetNumSupportedArchs(int* count) {
  *count = 1;
  return 0;
}

SKUD_API int nvrtcGetSupportedArchs(int* archs) {
  archs[0] = 90;
  return 0;
}

SKUD_API int nvrtcCreateProgram(Program** program, const char* source, const char* /*name*/,
                                int count, const char** texts, const char** names) {
  *program = new Program;
  for (int i = 0; i < count; ++i) (*program)->files[names[i]] = texts[i];
  std::cmatch entry;
  const bool is_users =
      std::regex_search(source, entry, std::regex(R"(skud_signature<decltype\((\w+))"));
  if (!is_users)
    std::regex_search(source, entry, std::regex(R"(__launch_bounds__\([\d, ]+\) (\w+))"));
  (*program)->flags = absl::StrCat(kFlags, is_users ? " -DSKUD_USERS_KERNEL" : "");
  std::cmatch cluster;
  const bool has_clusters =
      std::regex_search(source, cluster, std::regex(R"(__cluster_dims__\((\d+))"));
  (*program)->files["kernel.cc"] = absl::StrCat(
      source, R"(extern "C" __attribute__((visibility("default"))) const EmulatedKernel )",
      entry.str(1), "_emulated = Emulated<", entry.str(1), ", ",
      has_clusters ? cluster.str(1) : "1", ">::kExport;\n");
  return 0;
}

SKUD_API int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}

SKUD_API int nvrtcCompileProgram(Program* program, int /*count*/, const char** /*options*/) {
  int version[2] = {};
  nvrtcVersion(&version[0], &version[1]);
  if (version[1] == 404) {
    program->log = "failed to open libnvrtc-builtins.so";
    return kCompilationFailed;
  }
  std::string all = program->flags + Read(SKUD_SHIM);
  for (const auto& [name, text] : program->files) all += text;
  const fs::path cached = fs::path(SKUD_KERNEL_FOLDER) / skud::Digest(all);
  if (!fs::exists(cached)) Build(*program, cached);
  const std::string library = Read(cached);
  const EmulatedImage header{library.size()};
  program->image = std::string(reinterpret_cast<const char*>(&header), sizeof(header)) + library;
  return library.empty() ? kCompilationFailed : 0;
}

SKUD_API int nvrtcGetProgramLogSize(Program* program, size_t* size) {
  return Size(program->log, size);
}
SKUD_API int nvrtcGetProgramLog(Program* program, char* log) { return Copy(program->log, log); }
SKUD_API int nvrtcGetCUBINSize(Program* program, size_t* size) {
  return Size(program->image, size);
}
SKUD_API int nvrtcGetCUBIN(Program* program, char* image) { return Copy(program->image, image); }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
