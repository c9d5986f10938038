#pragma once

#include <list>
#include <string>

#include "core/definition/definition.h"
#include "kernels/compile/source_set.h"

// The source that is compiled for a user's op.

namespace skud {

// The name of the function that a launch on the CPU calls.
inline constexpr char kUserHostEntry[] = "skud_user";

// A definition's files as headers. Each has a name of skud's choosing, so that none of the user's
// paths reaches a disk, and keeps its own name and lines in a compiler's messages.
class UserHeaders {
 public:
  UserHeaders(const SourceFiles& files, const std::string& fingerprint, bool has_elements);
  UserHeaders(const UserHeaders&) = delete;
  UserHeaders& operator=(const UserHeaders&) = delete;

  const SourceSet& For(bool is_cuda) const { return is_cuda ? cuda_ : host_; }

 private:
  const char* Kept(std::string text) { return texts_.emplace_back(std::move(text)).c_str(); }

  std::list<std::string> texts_;
  SourceSet host_;
  SourceSet cuda_;
};

// Each has the variant's macros and any `element` as T, includes the user's file, and holds its
// entry to the definition's signature.
std::string CudaSource(const Definition& definition, const SourceFiles& files,
                       std::optional<Element> element, const std::string& path,
                       const Variant& variant);
std::string HostSource(const Definition& definition, const SourceFiles& files,
                       std::optional<Element> element, const std::string& path,
                       const Variant& variant);
std::string ReferenceSource(const Definition& definition, const SourceFiles& files,
                            std::optional<Element> element);

}  // namespace skud
