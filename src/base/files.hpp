// Whole files. Failures throw ErrorCode::io with the path and the system's reason.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace tegula {

// Refuses a file of more than `max_bytes`.
std::string read_file(const std::filesystem::path& path, size_t max_bytes);

// Also refuses all but a regular file that only this user or root can change.
std::string read_trusted_file(const std::filesystem::path& path, size_t max_bytes);

// Readers see the old file or the whole new one, whatever happens to the writer. The bytes go first
// to "<path>.<random>.tmp".
void write_file_atomically(const std::filesystem::path& path, std::string_view bytes);

// Throws unless this is a folder that only this user or root can change.
void require_trusted_folder(const std::filesystem::path& folder);

// Creates the folder for its owner alone if it is missing, then requires it to be trusted.
void create_private_folder(const std::filesystem::path& folder);

}  // namespace tegula
