// Cache policies, for host and device code: how long L2 keeps what a kernel reads and writes.
#pragma once

#include <tegula/device/core/access_property.hpp>
