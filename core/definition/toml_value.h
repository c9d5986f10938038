#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/base/status.h"

namespace skud {

// A value in a TOML file, or a key that is absent. Each error is InvalidArgument, and names the
// file, the line and the key.
class TomlValue {
 public:
  static absl::StatusOr<TomlValue> Parse(const std::string& file, const std::string& text);

  bool exists() const { return node_ != nullptr; }

  // Such as "blur.toml:8: cpu.source". An absent key has its table's line.
  std::string place() const;

  template <typename... Pieces>
  absl::Status Mistake(const Pieces&... pieces) const {
    return Invalid(place(), ": ", pieces...);
  }

  TomlValue operator[](const std::string& key) const;

  // Of a table, in the file's order. One that is absent has none.
  absl::StatusOr<std::vector<std::string>> Keys(size_t most) const;
  absl::Status CheckKeys(const std::vector<std::string>& known) const;

  // Of a list. Any other value is a list of itself, and one that is absent is empty.
  absl::StatusOr<std::vector<TomlValue>> Items(size_t least, size_t most) const;

  absl::StatusOr<std::string> String() const;
  absl::StatusOr<bool> Boolean(bool usual) const;

  // A string, or else a number as C writes it, with 1 and 0 for true and false.
  absl::StatusOr<std::string> Text() const;

 private:
  struct Node;

  TomlValue At(const Node& node, std::string key) const;
  absl::Status Expected(const char* what) const;

  std::shared_ptr<const Node> node_;
  std::string file_;
  std::string key_;
  size_t line_ = 1;
};

}  // namespace skud
