# Builds the device headers into the library, so that run-time compilation needs no include path.
# Run as a script, this file writes the C++ source that holds them.

if(CMAKE_SCRIPT_MODE_FILE)
  set(entries "")
  foreach(name IN LISTS NAMES)
    file(READ ${ROOT}/${name} text)
    string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(WRITE ${OUTPUT} "#include \"runtime/embedded_headers.hpp\"
namespace tegula::runtime {
std::span<const EmbeddedHeader> embedded_headers() {
  static constexpr EmbeddedHeader headers[] = {\n${entries}};
  return headers;
}
}\n")
  return()
endif()

function(tegula_embed_headers target)
  set(root ${PROJECT_SOURCE_DIR}/include)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${root} ${root}/tegula/device/*.hpp)
  file(GLOB public CONFIGURE_DEPENDS RELATIVE ${root}
    ${root}/tegula/access_property.hpp ${root}/tegula/tile.hpp ${root}/tegula/wmma.hpp)
  list(APPEND names ${public})
  list(TRANSFORM names PREPEND ${root}/ OUTPUT_VARIABLE paths)
  set(output ${PROJECT_BINARY_DIR}/generated/embedded_headers.cpp)
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DROOT=${root} "-DNAMES=${names}" -DOUTPUT=${output}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${paths} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()
