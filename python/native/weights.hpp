// Packed weights, and the routing of a mixture's tokens, on arrays of any framework.
#pragma once

#include <nanobind/nanobind.h>

namespace tegula::python {

void define_weights(nanobind::module_& module);
void define_routing(nanobind::module_& module);

}  // namespace tegula::python
