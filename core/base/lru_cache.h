#pragma once

#include <cstddef>
#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace skud {

// A map from text that forgets what was used longest ago. Not thread-safe.
template <typename Value>
class LruCache {
 public:
  // `capacity` bounds the sum of the entries' weights.
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // Null if absent. Valid until the cache is next changed.
  Value* Find(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  void Put(std::string key, Value value, size_t weight = 1) {
    Erase(key);
    entries_.push_front({std::move(key), std::move(value), weight});
    index_.emplace(entries_.front().key, entries_.begin());
    weight_ += weight;
    while (weight_ > capacity_) Erase(entries_.back().key);
  }

  void Erase(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return;
    const auto entry = found->second;
    index_.erase(found);
    weight_ -= entry->weight;
    entries_.erase(entry);
  }

  // Calls `visit(key, value)` for each entry, the most recently used last.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry)
      visit(entry->key, entry->value);
  }

  void Clear() {
    index_.clear();
    entries_.clear();
    weight_ = 0;
  }

 private:
  struct Entry {
    std::string key;
    Value value;
    size_t weight;
  };

  size_t capacity_;
  size_t weight_ = 0;
  std::list<Entry> entries_;  // Most recently used first.
  std::unordered_map<std::string_view, typename std::list<Entry>::iterator> index_;
};

}  // namespace skud
