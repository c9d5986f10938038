#include "kernels/user/source.h"

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "core/base/text.h"

namespace skud {

namespace {

const SourceSet& UserHostSources() {
  static const SourceSet sources = SourcesOf({"kernels/user/cpu/entry.cuh"});
  return sources;
}

const SourceSet& UserCudaSources() {
  static const SourceSet sources =
      SourcesOf({"kernels/user/cuda/cmath.cuh", "kernels/user/cuda/entry.cuh"});
  return sources;
}

constexpr char kElements[] = "kernels/user/element.cuh";

// NVRTC has no standard headers. What a kernel wants of some is built in or in the prelude.
constexpr char kMath[] = "#include \"kernels/user/cuda/cmath.cuh\"\n";
constexpr Header kStandardHeaders[] = {
    {"cstdint", ""},     {"stdint.h", ""},       {"cstddef", ""},    {"stddef.h", ""},
    {"cuda.h", ""},      {"cuda_runtime.h", ""}, {"cmath", kMath},   {"math.h", kMath},
    {"cfloat", kMath},   {"float.h", kMath},     {"climits", kMath}, {"limits.h", kMath},
    {"algorithm", kMath}};

// The toolkit has these, in cuda::std.
constexpr const char* kToolkitHeaders[] = {"array", "limits", "type_traits", "utility"};

// Empty if it is none of the sources.
std::string HeaderName(const SourceFiles& files, const std::string& path) {
  const auto file = std::ranges::find(files.begin() + 1, files.end(), path, &SourceFile::path);
  return file != files.end() ? absl::StrCat("skud_file_", file - files.begin(), ".h") : "";
}

// What follows is reported as of that file, from its first line.
std::string AsFile(std::string path) {
  std::ranges::replace_if(
      path, [](char c) { return !absl::ascii_isprint(c) || c == '"' || c == '\\'; }, '_');
  return absl::StrCat("#line 1 \"", path, "\"\n");
}

// The prelude comes before the macros, which may have any names.
std::string Beginning(const SourceSet& prelude, const SourceFiles& files,
                      std::optional<Element> element, const std::string& path,
                      const Variant& variant) {
  std::string text = absl::StrCat("#include \"", prelude.headers.back().name, "\"\n");
  if (element)
    absl::StrAppend(&text, "#include \"", kElements, "\"\nusing T = skud_", Name(*element), ";\n");
  for (const auto& [name, value] : variant.macros)
    absl::StrAppend(&text, "#define ", name, " ", value, "\n");
  return absl::StrCat(text, "#include \"", HeaderName(files, path), "\"\n", AsFile(path));
}

size_t TensorsOf(const Definition& definition) {
  return definition.operands.size() + definition.outputs.size();
}

std::string SignatureCheck(const Definition& definition, const std::string& entry,
                           bool takes_tasks) {
  std::vector<std::string> integers = definition.symbols;
  if (takes_tasks) integers.insert(integers.end(), {"the first task", "one past the last"});
  std::string wanted = absl::StrCat(
      entry, " must take ", Counted(static_cast<int64_t>(TensorsOf(definition)), "pointer"));
  for (const std::string& integer : integers)
    absl::StrAppend(&wanted, &integer == integers.data() ? ", and then as 64-bit integers " : ", ",
                    integer);
  return absl::Substitute("static_assert(skud_signature<decltype($0)>::skud_is($1, $2), \"$3\");",
                          entry, TensorsOf(definition), integers.size(), wanted);
}

std::string HostEnding(const Definition& definition, const std::string& entry, bool takes_tasks) {
  return absl::Substitute(
      "$0 SKUD_HOST_ENTRY $1(const void* skud_words, long long skud_begin, long long skud_end, "
      "void*) {"
      " skud_call<$2>($3, skud_words, skud_begin, skud_end); }\n",
      SignatureCheck(definition, entry, takes_tasks), kUserHostEntry,
      TensorsOf(definition) + definition.symbols.size(), entry);
}

}  // namespace

UserHeaders::UserHeaders(const SourceFiles& files, const std::string& fingerprint,
                         bool has_elements)
    : host_{fingerprint + UserHostSources().fingerprint, UserHostSources().headers},
      cuda_{fingerprint + UserCudaSources().fingerprint, UserCudaSources().headers} {
  if (has_elements) {
    const SourceSet elements = SourcesOf({kElements});
    for (SourceSet* const set : {&host_, &cuda_}) {
      set->fingerprint += elements.fingerprint;
      set->headers.insert(set->headers.end(), elements.headers.begin(), elements.headers.end());
    }
  }
  for (const Header& header : kStandardHeaders) cuda_.headers.push_back(header);
  for (const char* name : kToolkitHeaders) {
    cuda_.headers.push_back(
        {name, Kept(absl::StrCat("#include <cuda/std/", name,
                                 ">\nnamespace std { using namespace cuda::std; }\n"))});
  }
  const auto rename = [&](const std::string& path) { return HeaderName(files, path); };
  for (const SourceFile& file : std::span(files).subspan(1)) {
    cuda_.headers.push_back(host_.headers.emplace_back(Header{
        Kept(rename(file.path)), Kept(AsFile(file.path) + WithIncludes(file, rename) + "\n")}));
  }
}

std::string CudaSource(const Definition& definition, const SourceFiles& files,
                       std::optional<Element> element, const std::string& path,
                       const Variant& variant) {
  return Beginning(UserCudaSources(), files, element, path, variant) +
         SignatureCheck(definition, definition.entry, /*takes_tasks=*/false) + "\n";
}

std::string HostSource(const Definition& definition, const SourceFiles& files,
                       std::optional<Element> element, const std::string& path,
                       const Variant& variant) {
  return Beginning(UserHostSources(), files, element, path, variant) +
         HostEnding(definition, definition.entry, /*takes_tasks=*/true);
}

std::string ReferenceSource(const Definition& definition, const SourceFiles& files,
                            std::optional<Element> element) {
  return Beginning(UserHostSources(), files, element, definition.reference.path, {}) +
         HostEnding(definition, "reference", /*takes_tasks=*/false);
}

}  // namespace skud
