#include "runtime/cuda/toolkit.h"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace skud {
namespace {

std::string SettingOr(const char* name, const char* usual) {
  const char* const text = std::getenv(name);
  return text != nullptr && *text != '\0' ? text : usual;
}

std::string ToolkitFolder() { return SettingOr("CUDA_HOME", "/usr/local/cuda"); }

// Each ends in a slash, but for an empty one, which stands for the library path.
std::vector<std::string> Folders() {
  std::vector<std::string> folders =
      absl::StrSplit(SettingOr("SKUD_CUDA_PATH", ""), ':', absl::SkipEmpty());
  for (std::string& folder : folders) folder += "/";
  folders.insert(folders.end(), {"", ToolkitFolder() + "/lib64/", ToolkitFolder() + "/lib/"});
  const std::string conda = SettingOr("CONDA_PREFIX", "");
  if (!conda.empty()) folders.push_back(conda + "/lib/");
  const std::string home = SettingOr("HOME", "");
  for (const std::string& prefix :
       {SettingOr("VIRTUAL_ENV", ""), conda, home.empty() ? "" : home + "/.local",
        std::string("/usr/local")}) {
    if (prefix.empty()) continue;
    glob_t found{};
    glob((prefix + "/lib*/python3*/*-packages/nvidia/*/lib/").c_str(), 0, nullptr, &found);
    folders.insert(folders.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
  }
  return folders;
}

}  // namespace

void* OpenToolkitFile(const std::vector<std::string>& names) {
  const std::vector<std::string> folders = Folders();
  for (const int loaded_only : {RTLD_NOLOAD, 0}) {
    for (const std::string& name : names) {
      for (const std::string& folder : folders) {
        if (void* library = dlopen((folder + name).c_str(), RTLD_LAZY | loaded_only))
          return library;
      }
    }
  }
  return nullptr;
}

void* OpenToolkitLibrary(const char* name, int driver_version) {
  constexpr int kOldestMajor = 12;
  std::vector<std::string> names;
  for (int major = driver_version / 1000; major >= kOldestMajor; --major)
    names.push_back(absl::StrCat("lib", name, ".so.", major));
  return OpenToolkitFile(names);
}

std::string WhereToolkitsAreSought() {
  return absl::StrCat("not on the library path, in ", ToolkitFolder(),
                      " or among pip's packages; set SKUD_CUDA_PATH to its folder");
}

}  // namespace skud
