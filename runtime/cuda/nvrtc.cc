#include "runtime/cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <climits>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "core/problem/names.h"
#include "runtime/cuda/toolkit.h"

namespace skud {

template <typename... Arguments>
int Nvrtc::Call(const char* function, Arguments... arguments) const {
  const auto address = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, function));
  return address != nullptr ? address(arguments...) : -1;
}

absl::StatusOr<Nvrtc> Nvrtc::Load(int driver_version) {
  Nvrtc nvrtc(OpenToolkitLibrary("nvrtc", driver_version));
  int version[2] = {};
  if (nvrtc.library_ == nullptr || nvrtc.Call("nvrtcVersion", &version[0], &version[1]) != 0) {
    return absl::NotFoundError(
        absl::StrCat("libnvrtc.so.", driver_version / 1000, " is ", WhereToolkitsAreSought()));
  }
  nvrtc.name_ = absl::StrCat("NVRTC ", version[0], ".", version[1]);
  nvrtc.has_cache_ = std::pair(version[0], version[1]) >= std::pair(12, 9);

  // It asks for its builtins by name alone, so off the library path it finds only loaded ones.
  std::array<char, PATH_MAX> folder{};
  dlinfo(nvrtc.library_, RTLD_DI_ORIGIN, folder.data());
  nvrtc.folder_ = folder.data();
  dlopen(absl::StrCat(folder.data(), "/libnvrtc-builtins.so.", version[0], ".", version[1]).c_str(),
         RTLD_LAZY);
  return nvrtc;
}

bool Nvrtc::Supports(Arch arch) const {
  int count = 0;
  Call("nvrtcGetNumSupportedArchs", &count);
  std::vector<int> known(count);
  Call("nvrtcGetSupportedArchs", known.data());
  return std::ranges::count(known, SmNumber(arch)) > 0;
}

std::vector<std::string> Nvrtc::Options(Arch arch, Dialect dialect) {
  // Without --fmad=false the compiler fuses a*b+c where it likes, and variants differ in their
  // bits.
  return {absl::StrCat("--gpu-architecture=sm_", Name(arch).substr(2)), "--std=c++20",
          dialect == Dialect::kUsers ? "--fmad=true" : "--fmad=false",
          "--device-as-default-execution-space", "--ptxas-options=--verbose"};
}

absl::StatusOr<Nvrtc::Output> Nvrtc::Compile(const std::string& source,
                                             std::span<const Header> headers, Arch arch,
                                             Dialect dialect) const {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : headers) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  void* program = nullptr;
  if (Call("nvrtcCreateProgram", &program, source.c_str(), "kernel.cu",
           static_cast<int>(headers.size()), texts.data(), names.data()) != 0) {
    return absl::InternalError("nvrtcCreateProgram failed");
  }
  const absl::Cleanup destroy = [&] { Call("nvrtcDestroyProgram", &program); };

  std::vector<std::string> options = Options(arch, dialect);
  // Where a toolkit has cuda_fp16.h and libcu++; and where pip's packages for CUDA 12 have.
  for (const char* path : {"/../include", "/../include/cccl", "/../../cuda_runtime/include",
                           "/../../cuda_cccl/include"}) {
    if (dialect != Dialect::kOwn) options.push_back(absl::StrCat("--include-path=", folder_, path));
  }
  // Its own cache starts the driver, which takes longer than a kernel does to compile.
  if (has_cache_) options.emplace_back("--no-cache");
  std::vector<const char*> words(options.size());
  std::ranges::transform(options, words.begin(), &std::string::c_str);
  const int result =
      Call("nvrtcCompileProgram", program, static_cast<int>(words.size()), words.data());

  const auto fetch = [&](const char* get_size, const char* get) {
    size_t size = 0;
    Call(get_size, program, &size);
    std::string bytes(size, '\0');
    Call(get, program, bytes.data());
    return bytes;
  };
  std::string log = fetch("nvrtcGetProgramLogSize", "nvrtcGetProgramLog");
  std::erase(log, '\0');
  if (result != 0)
    return absl::InternalError(
        absl::StrCat(name_, " error ", result, ": ", ErrorsIn(log, dialect)));
  return Output{fetch("nvrtcGetCUBINSize", "nvrtcGetCUBIN"), std::move(log)};
}

}  // namespace skud
