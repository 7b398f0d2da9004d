// A user's kernel, launched with Python's objects. These need the GIL, and release it to launch.
#pragma once

#include <optional>
#include <vector>

#include <nanobind/nanobind.h>

#include <tegula/tile_kernel.hpp>

#include "array.hpp"

namespace tegula::python {

// Where a kernel on this array runs. The CPU runs none, so the emulator stands in for it.
Device kernel_device(const Array& array);

// Each argument is an Array, which becomes a pointer, or bytes. With no grid, it has as many
// blocks as the device holds at once.
void launch(const Kernel& kernel, const nanobind::list& arguments, std::optional<Dim3> grid,
            LaunchArgs args);

// Here an argument may also be a number, and each takes the form of its parameter.
void launch(const tile::Kernel& kernel, const nanobind::list& arguments, std::optional<Dim3> grid,
            Stream stream);

// Whether the kernel may write through that parameter.
bool may_write(const Kernel& kernel, size_t parameter);
bool may_write(const tile::Kernel& kernel, size_t parameter);

}  // namespace tegula::python
