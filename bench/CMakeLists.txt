# Each file is one program: bench/calibrate.cpp becomes bin/bench_calibrate.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE tegula_commands Eigen3::Eigen)
  target_compile_definitions(bench_${name} PRIVATE TEGULA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endforeach()
