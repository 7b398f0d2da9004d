cmake_minimum_required(VERSION 3.25)
project(tegula VERSION 0.1.0 LANGUAGES CXX)

option(TEGULA_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TEGULA_BUILD_CLI "Build the tegula command" ${PROJECT_IS_TOP_LEVEL})
option(TEGULA_BUILD_PYTHON "Build the Python module, which needs nanobind" OFF)
option(TEGULA_CUDA "Build the CUDA backend if the toolkit's headers are found" ON)
option(TEGULA_HIP "Build the HIP backend if its headers are found" ON)
option(TEGULA_WARNINGS_AS_ERRORS "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

include(cmake/dependencies.cmake)
include(cmake/embed_headers.cmake)

# What the project's own code is built with: src/ on the include path, fmt, and warnings.
add_library(tegula_internal INTERFACE)
target_include_directories(tegula_internal INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tegula_internal INTERFACE fmt::fmt Threads::Threads)
target_compile_options(tegula_internal INTERFACE
  -Wall -Wextra $<$<BOOL:${TEGULA_WARNINGS_AS_ERRORS}>:-Werror>)

# Shared, so that users see none of its dependencies.
add_library(tegula SHARED)
add_library(tegula::tegula ALIAS tegula)
target_compile_features(tegula PUBLIC cxx_std_20)
target_include_directories(tegula PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(tegula PRIVATE tegula_internal
  Boost::context Eigen3::Eigen nlohmann_json::nlohmann_json tegula_xxhash ${CMAKE_DL_LIBS})
tegula_embed_headers(tegula)

file(GLOB sources CONFIGURE_DEPENDS
  src/base/*.cpp src/plan/*.cpp src/plan/cost/*.cpp src/runtime/*.cpp src/backends/*.cpp src/backends/cpu/*.cpp
  src/backends/emulator/*.cpp src/ops/*.cpp src/tune/*.cpp)
target_sources(tegula PRIVATE ${sources})
# A fiber's first frame never returns, and would stay on ThreadSanitizer's stack until that overflows.
set_property(SOURCE src/backends/emulator/fiber.cpp PROPERTY COMPILE_OPTIONS -fno-sanitize=thread)

if(TEGULA_HAS_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS src/backends/cuda/*.cpp)
  target_sources(tegula PRIVATE ${cuda_sources})
  target_link_libraries(tegula PRIVATE tegula_cuda_headers)
  set_property(SOURCE src/backends/cuda/nvrtc.cpp
    PROPERTY COMPILE_DEFINITIONS TEGULA_CUDA_ROOT="${TEGULA_CUDA_ROOT}")
else()
  target_sources(tegula PRIVATE src/backends/cuda/absent/cuda.cpp)
endif()

if(TEGULA_HAS_HIP)
  file(GLOB hip_sources CONFIGURE_DEPENDS src/backends/hip/*.cpp)
  target_sources(tegula PRIVATE ${hip_sources})
  target_include_directories(tegula SYSTEM PRIVATE ${TEGULA_HIP_INCLUDE_DIR})
  set_property(SOURCE ${hip_sources} PROPERTY COMPILE_DEFINITIONS
    $<TARGET_PROPERTY:tegula_hip_headers,INTERFACE_COMPILE_DEFINITIONS>
    # Where scripts/install-amd-tools puts hipRTC.
    TEGULA_HIPRTC_FOLDER="${PROJECT_BINARY_DIR}/amd-tools/lib")
else()
  target_sources(tegula PRIVATE src/backends/hip/absent/hip.cpp)
endif()

if(TEGULA_BUILD_CLI)
  add_subdirectory(cli)
  add_subdirectory(bench)
endif()

if(TEGULA_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(TEGULA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()

include(cmake/install.cmake)
