// The two ways in which DLPack hands over an array. Both need the GIL.
#pragma once

#include <optional>

#include <nanobind/nanobind.h>

#include "array.hpp"

namespace tegula::python {

// Takes over what `__dlpack__` returns. NumPy exports bfloat16 and FP8 only as integers, so `type`
// may say what the elements really are. With `on_host` it is the host's, even in managed memory.
// With `is_new` it is Tegula's to write, even if its framework's arrays are immutable.
Array from_capsule(const nanobind::capsule& capsule, std::optional<DataType> type, bool on_host,
                   bool is_new);

struct ExchangeTable;

// A class's `__dlpack_c_exchange_api__`, which takes a fraction of a capsule's time.
class Exchange {
 public:
  // Nothing if the capsule holds no table that Tegula can use.
  static std::optional<Exchange> find(nanobind::handle capsule);

  // `array` is of that class. No stream waits for another.
  Array view(nanobind::handle array) const;

  // The one that the producer uses now on this array's device.
  Stream current_stream(const Array& array) const;

 private:
  explicit Exchange(const ExchangeTable& table) : table_(&table) {}

  const ExchangeTable* table_;
};

}  // namespace tegula::python
