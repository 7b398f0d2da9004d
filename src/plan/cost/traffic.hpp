// The bytes that pass through L2 and device memory, and how long they take.
#pragma once

#include <utility>

#include "plan/cost/run.hpp"

namespace tegula::plan::cost {

// How much more an operand costs to load because its rows straddle cache lines.
double line_factor(const Run& run, const Operand& operand, const OperandLayout& layout);

// The bytes of A and of B that the SMs ask for. Multicast asks once for a cluster.
std::pair<double, double> requested(const Run& run);

// The bytes that device memory delivers, counting again what L2 has lost before its next use.
double memory_bytes(const Run& run);

double l2_time(const Run& run);
double memory_time(const Run& run);

}  // namespace tegula::plan::cost
