// From flags to the devices, shapes and configurations that they name.
#pragma once

#include <string>
#include <vector>

#include "commands.hpp"
#include "plan/planner.hpp"
#include "tools/shape_text.hpp"
#include "tune/workbench.hpp"

namespace tegula::cli {

using tools::Shape;

Device device_named(const std::string& name);

// The card that `arch` names, or else the device. Refuses the CPU.
plan::DeviceDescription description_of(const std::string& arch, const std::string& device);

// "--out-dtype" for the column out_dtype.
std::string flag_of(const tools::Field& field);

Shape shape_of(const ProductFlags& flags);

// The file's rows that pass the filters. Those that the library does not support on the device are
// listed as skipped and left out. Throws if none is left.
std::vector<Shape> supported_shapes(const SuiteFlags& flags, Device device);

GemmArgs model_on(Device device, const Shape& shape);
plan::Problem problem_of(const Shape& shape);

// The configuration that the shape names, which must be able to run it, or else the library's.
plan::Config config_of(const Shape& shape, const plan::DeviceDescription& device);

// tegula::gemm itself, unless the shape names a configuration.
tuning::Contender tegula_for(const Shape& shape, Device device);

}  // namespace tegula::cli
