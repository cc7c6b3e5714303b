#ifndef SUPPORT_TABLE_H_
#define SUPPORT_TABLE_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace lathe {

// A list whose rows never move. Each segment is twice as long as the last.
template <typename Row>
class StableVector {
 public:
  StableVector() = default;
  StableVector(StableVector&& other) noexcept { *this = std::move(other); }
  StableVector& operator=(StableVector&& other) noexcept {
    segments_ = std::exchange(other.segments_, {});
    size_ = std::exchange(other.size_, 0);
    return *this;
  }
  StableVector(const StableVector& other) {
    for (size_t i = 0; i < other.size_; ++i) Add(Row(other[i]));
  }
  StableVector& operator=(const StableVector& other) {
    return *this = StableVector(other);
  }

  size_t size() const { return size_; }

  const Row& operator[](size_t index) const {
    const int segment = std::bit_width(index / kFirstLength + 1) - 1;
    return segments_[segment][index + kFirstLength - (kFirstLength << segment)];
  }
  Row& operator[](size_t index) {
    return const_cast<Row&>(std::as_const(*this)[index]);
  }

  Row& Add(Row&& row) {
    if (std::has_single_bit(size_ + kFirstLength))
      segments_.emplace_back().reserve(size_ + kFirstLength);
    segments_.back().push_back(std::move(row));
    ++size_;
    return segments_.back().back();
  }

 private:
  static constexpr size_t kFirstLength = 4;

  std::vector<std::vector<Row>> segments_;
  size_t size_ = 0;
};

// Maps keys to consecutive slots. It uses linear search for a few keys, then a
// hash map, then an array indexed by key, which has better locality.
template <typename Key>
class SlotMap {
 public:
  const std::vector<Key>& keys() const { return keys_; }

  std::optional<size_t> Find(Key key) const {
    if ((filter_ & GetFilterBit(key)) == 0) return std::nullopt;
    size_t slot = 0;
    if (!array_.empty()) {
      slot = array_[key.index()];
    } else if (keys_.size() <= kMaxLinearSearchSize) {
      slot = std::find(keys_.begin(), keys_.end(), key) - keys_.begin();
    } else {
      const auto it = map_.find(key);
      slot = it != map_.end() ? it->second : kAbsent;
    }
    return slot < keys_.size() ? std::optional(slot) : std::nullopt;
  }

  // All ids are below `limit`.
  void Add(Key key, size_t limit) {
    constexpr size_t kMaxIdsPerKeyForArray = 256;
    if (keys_.empty()) keys_.reserve(kMaxLinearSearchSize);
    keys_.push_back(key);
    filter_ |= GetFilterBit(key);
    if (keys_.size() <= kMaxLinearSearchSize) return;
    size_t indexed = array_.empty() ? map_.size() : keys_.size() - 1;
    if (array_.empty() && keys_.size() * kMaxIdsPerKeyForArray >= limit) {
      array_.assign(limit, kAbsent);
      map_.clear();
      indexed = 0;
    }
    for (; indexed < keys_.size(); ++indexed) {
      const Key next = keys_[indexed];
      (array_.empty() ? map_[next] : array_[next.index()]) = indexed;
    }
  }

 private:
  static constexpr size_t kMaxLinearSearchSize = 16;
  static constexpr uint32_t kAbsent = UINT32_MAX;

  static uint64_t GetFilterBit(Key key) {
    return uint64_t{1} << key.index() % 64;
  }

  std::vector<Key> keys_;
  uint64_t filter_ = 0;  // Rejects most absent keys in a small fork.
  absl::flat_hash_map<Key, uint32_t> map_;
  std::vector<uint32_t> array_;
};

// Rows addressed by a typed id, with forks that cost O(what they change).
// A fork holds only the rows written to it and reads the others from its base,
// which must neither move nor change while the fork lives. References to rows
// stay valid as the table grows.
template <typename Key, typename Row>
class Table {
 public:
  size_t size() const { return base_size_ + added_.size(); }

  const Row& operator[](Key key) const {
    return key.index() >= base_size_ ? added_[key.index() - base_size_]
                                     : GetInheritedRow(key);
  }

  Row& GetMutable(Key key) {
    if (key.index() >= base_size_) return added_[key.index() - base_size_];
    if (const auto slot = slots_.Find(key)) return overridden_[*slot];
    Row& row = overridden_.Add(Row((*base_)[key]));
    slots_.Add(key, base_size_);
    return row;
  }

  Key Add(Row row) {
    added_.Add(std::move(row));
    return Key(size() - 1);
  }

  // Appends default rows until there are `size`.
  void GrowTo(size_t size) {
    while (this->size() < size) Add({});
  }

  Table Fork() const {
    Table fork;
    fork.base_ = this;
    fork.base_size_ = size();
    return fork;
  }

  // Applies the changes of a fork of this table.
  void CommitFork(Table&& fork) {
    for (size_t i = 0; i < fork.overridden_.size(); ++i)
      GetMutable(fork.slots_.keys()[i]) = std::move(fork.overridden_[i]);
    // Frees memory for the added rows.
    fork.overridden_ = {};
    for (size_t i = 0; i < fork.added_.size(); ++i)
      added_.Add(std::move(fork.added_[i]));
    fork.added_ = {};
  }

  // The rows that differ from the base, in ascending order.
  std::vector<Key> GetChangedKeys() const {
    std::vector<Key> keys;
    keys.reserve(overridden_.size() + added_.size());
    keys.assign(slots_.keys().begin(), slots_.keys().end());
    std::sort(keys.begin(), keys.end());
    for (size_t i = base_size_; i < size(); ++i) keys.emplace_back(i);
    return keys;
  }

 private:
  [[gnu::noinline]] const Row& GetInheritedRow(Key key) const {
    const std::optional<size_t> slot = slots_.Find(key);
    return slot ? overridden_[*slot] : (*base_)[key];
  }

  const Table* base_ = nullptr;
  size_t base_size_ = 0;
  SlotMap<Key> slots_;  // In overridden_.
  StableVector<Row> overridden_, added_;
};

}  // namespace lathe

#endif  // SUPPORT_TABLE_H_
