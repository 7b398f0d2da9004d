# All but main(), so that the benchmark programs can use its inputs and output too.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(tegula_commands STATIC ${sources})
target_include_directories(tegula_commands PUBLIC .)
target_link_libraries(tegula_commands PUBLIC tegula_tools PRIVATE nlohmann_json::nlohmann_json)

add_executable(tegula_cli main.cpp)
set_target_properties(tegula_cli PROPERTIES OUTPUT_NAME tegula)
target_link_libraries(tegula_cli PRIVATE tegula_commands CLI11::CLI11)
# The command's own code is not hot, and builds three times faster unoptimised.
set_source_files_properties(main.cpp ${sources} PROPERTIES COMPILE_OPTIONS -O0)
