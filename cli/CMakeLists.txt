# All but main(), so that the benchmark programs can use the baseline and the output too.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(main|cublaslt)\\.cpp$")
add_library(tegula_commands STATIC ${sources})
target_include_directories(tegula_commands PUBLIC .)
target_link_libraries(tegula_commands PUBLIC tegula tegula_internal)
target_compile_definitions(tegula_commands PUBLIC TEGULA_VERSION="${PROJECT_VERSION}")

add_executable(tegula_cli main.cpp)
set_target_properties(tegula_cli PROPERTIES OUTPUT_NAME tegula)
target_link_libraries(tegula_cli PRIVATE tegula_commands CLI11::CLI11)
# The command's own code is not hot, and builds three times faster unoptimised.
set_source_files_properties(main.cpp ${sources} PROPERTIES COMPILE_OPTIONS -O0)

# The baseline of `bench`. Only its header is needed to build; the library is loaded on first use.
if(TEGULA_HAS_CUDA AND EXISTS ${TEGULA_CUDA_INCLUDE_DIR}/cublasLt.h)
  target_sources(tegula_commands PRIVATE cublaslt.cpp)
  target_link_libraries(tegula_commands PRIVATE tegula_cuda_headers)
  target_compile_definitions(tegula_commands PRIVATE
    TEGULA_HAS_CUBLASLT TEGULA_CUDA_ROOT="${TEGULA_CUDA_ROOT}")
endif()
