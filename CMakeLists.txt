cmake_minimum_required(VERSION 3.25)
project(tegula VERSION 0.2.0 LANGUAGES CXX)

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

# What the project's own code is built with.
add_library(tegula_flags INTERFACE)
target_link_libraries(tegula_flags INTERFACE fmt::fmt Threads::Threads)
target_compile_definitions(tegula_flags INTERFACE TEGULA_VERSION="${PROJECT_VERSION}")
target_compile_options(tegula_flags INTERFACE
  -Wall -Wextra $<$<BOOL:${TEGULA_WARNINGS_AS_ERRORS}>:-Werror>)

# All of the library's code. The command and the tests link this, since they look inside.
add_library(tegula_core STATIC)
set_target_properties(tegula_core PROPERTIES POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(tegula_core PRIVATE -fno-semantic-interposition)
target_include_directories(tegula_core PUBLIC include src)
target_link_libraries(tegula_core PUBLIC tegula_flags PRIVATE
  Boost::context nlohmann_json::nlohmann_json tegula_xxhash ${CMAKE_DL_LIBS})
tegula_embed_headers(tegula_core)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/backends/(cuda|hip|cpu/each_set)/")
target_sources(tegula_core PRIVATE ${sources})
include(cmake/cpu_product.cmake)
# A fiber's first frame never returns, and would stay on ThreadSanitizer's stack until that overflows.
set_property(SOURCE src/backends/emulator/fiber.cpp PROPERTY COMPILE_OPTIONS -fno-sanitize=thread)

if(TEGULA_HAS_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS src/backends/cuda/*.cpp)
  target_sources(tegula_core PRIVATE ${cuda_sources})
  target_link_libraries(tegula_core PRIVATE tegula_cuda_headers)
  set_property(SOURCE src/backends/cuda/nvrtc.cpp
    PROPERTY COMPILE_DEFINITIONS TEGULA_CUDA_ROOT="${TEGULA_CUDA_ROOT}")
else()
  target_sources(tegula_core PRIVATE src/backends/cuda/absent/cuda.cpp)
endif()

if(TEGULA_HAS_HIP)
  file(GLOB hip_sources CONFIGURE_DEPENDS src/backends/hip/*.cpp)
  target_sources(tegula_core PRIVATE ${hip_sources})
  target_include_directories(tegula_core SYSTEM PRIVATE ${TEGULA_HIP_INCLUDE_DIR})
  set_property(SOURCE ${hip_sources} PROPERTY COMPILE_DEFINITIONS
    $<TARGET_PROPERTY:tegula_hip_headers,INTERFACE_COMPILE_DEFINITIONS>
    # Where scripts/install-amd-tools puts hipRTC.
    TEGULA_HIPRTC_FOLDER="${PROJECT_BINARY_DIR}/amd-tools/lib")
else()
  target_sources(tegula_core PRIVATE src/backends/hip/absent/hip.cpp)
endif()

# What users link. It exports the interface and nothing else, so they see none of its dependencies.
add_library(tegula SHARED $<TARGET_OBJECTS:tegula_core>)
add_library(tegula::tegula ALIAS tegula)
target_compile_features(tegula PUBLIC cxx_std_20)
target_include_directories(tegula PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(tegula PRIVATE $<BUILD_INTERFACE:tegula_core>)
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(tegula PRIVATE LINKER:--version-script=${exports})
# The SONAME's number rises whenever a program must be compiled again.
set_target_properties(tegula PROPERTIES SOVERSION 1 LINK_DEPENDS ${exports} LINKER_LANGUAGE CXX)

if(TEGULA_BUILD_CLI OR TEGULA_BUILD_TESTS)
  add_subdirectory(tools)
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
