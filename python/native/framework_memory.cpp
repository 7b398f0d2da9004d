#include "framework_memory.hpp"

#include <tegula/error.hpp>

#include "array.hpp"

namespace tegula::python {

namespace nb = nanobind;

bool FrameworkMemory::gemm(GemmArgs& args, bool waits) {
  args.allocator = [this](size_t bytes) { return allocate(bytes); };
  for (bool has_made_room = false;; has_made_room = true) {
    try {
      failure_.reset();
      if (!waits) return try_gemm(args);
      tegula::gemm(args);
      return true;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      const nb::gil_scoped_acquire locked;
      if (failure_) throw nb::python_error(std::move(*failure_));
      // The driver needs a little memory to load a kernel, and the framework may cache it all.
      if (has_made_room) framework_.attr("raise_out_of_memory")(error.what());
      framework_.attr("make_room")();
    }
  }
}

std::shared_ptr<void> FrameworkMemory::allocate(size_t bytes) {
  if (bytes <= spare_.size()) return {std::shared_ptr<void>(), spare_.data()};
  const nb::gil_scoped_acquire locked;
  try {
    const auto array =
        std::make_shared<Array>(nb::cast<Array>(framework_.attr("workspace")(beside_, bytes)));
    return {array, const_cast<void*>(array->data())};
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;  // such as KeyboardInterrupt
    failure_.emplace(std::move(error));
    return nullptr;
  }
}

}  // namespace tegula::python
