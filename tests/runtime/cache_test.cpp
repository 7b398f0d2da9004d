#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <latch>
#include <random>
#include <thread>
#include <utility>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "ops/gemm/prepared.hpp"
#include "runtime/cache_record.hpp"
#include "runtime/kernel_cache.hpp"
#include "support/idle_backend.hpp"
#include "support/mutate.hpp"
#include "support/seeds.hpp"

namespace tegula::runtime {
namespace {

namespace fs = std::filesystem;
using test::fails_with;
using test::ScopedVariable;

class Cache : public test::WithEmptyCache {
 protected:
  bool misses(const KernelSource& asked) {
    const int before = compiler.compiles;
    EXPECT_TRUE(compile_cached(compiler, asked).image.starts_with(asked.text));
    return compiler.compiles > before;
  }

  fs::path only_entry() const { return cache.entries().at(0).path; }

  test::CountingCompiler compiler;
  const DiskCache cache{folder};
  const KernelSource source = {std::string("te\0xt\xff", 6), "entry"};
};

TEST_F(Cache, KeepsTheWholeBinaryInAPrivateFolder) {
  EXPECT_TRUE(misses(source));
  const Binary binary = cache.find(compiler, source).value();
  EXPECT_EQ(binary.image, source.text + "1.0");
  EXPECT_EQ(binary.symbol + binary.log + binary.compiler, "symbollog1.0");
  EXPECT_EQ(binary.parameter_sizes, (std::vector{8, 4}));
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(cache.entries().at(0).entry + cache.entries().at(0).target, "entrysm_90a");
}

TEST_F(Cache, MissesWhenAnythingChanges) {
  EXPECT_TRUE(misses({"ab", "c"}));
  EXPECT_TRUE(misses({"a", "bc"}));
  EXPECT_TRUE(misses({.text = "ab", .entry = "c", .defines = {"X", "Y"}}));
  EXPECT_TRUE(misses({.text = "ab", .entry = "c", .defines = {"XY"}}));
  for (const char* target : {"sm_80", "sm_80 -lineinfo"}) {
    compiler.target_name = target;
    EXPECT_TRUE(misses({"ab", "c"}));
  }
  compiler.installed = "2.0";
  EXPECT_TRUE(misses({"ab", "c"}));
  compiler.installed = "1.0";
  EXPECT_FALSE(misses({"ab", "c"}));
}

TEST_F(Cache, KeysChangeWithEveryDeviceHeader) {
  const std::string key = kernel_key(compiler, source);
  std::vector headers(embedded_headers().begin(), embedded_headers().end());
  EXPECT_EQ(kernel_key(compiler, source, hash_of_headers(headers)), key);
  for (EmbeddedHeader& header : headers) {
    const std::string changed = std::string(header.text) + ' ';
    const char* const text = std::exchange(header.text, changed.c_str());
    EXPECT_NE(kernel_key(compiler, source, hash_of_headers(headers)), key) << header.name;
    header.text = text;
  }
}

TEST_F(Cache, MissesForAnotherEpilogueButNotForAnotherScalar) {
  const auto kernel_with = [](const epilogue::Expression& expression) {
    half_t* const none = nullptr;
    const Matrix square = row_major(none, 64, 64);
    const plan::Problem problem =
        ops::problem_of({.a = square, .b = square, .d = square, .epilogue = expression});
    const plan::Config config = plan::parse_config("portable tile=16x64x64 stages=2").value();
    return ops::gemm_source(problem, config);
  };
  using epilogue::acc;
  for (const epilogue::Expression& expression : {acc, relu(acc), gelu(acc), acc * 2, acc + 2}) {
    EXPECT_TRUE(misses(kernel_with(expression)));
  }
  EXPECT_FALSE(misses(kernel_with(acc * 3)));
}

TEST_F(Cache, HitsWithNoCompilerInstalled) {
  misses(source);
  compiler.installed = "";
  EXPECT_EQ(compile_cached(compiler, source).compiler, "1.0");
  EXPECT_TRUE(fails_with(ErrorCode::unavailable, "install", [&] { misses({"other", "entry"}); }));
}

TEST_F(Cache, RecompilesADamagedEntry) {
  misses(source);
  const std::string good = read_file(only_entry(), 1000);
  std::string flipped = good;
  flipped.back() ^= 1;
  std::string newer = good;
  newer[good.find('\n') - 1] = '2';
  for (const std::string& bad : {std::string(), good.substr(0, good.size() / 2), flipped, newer}) {
    write_file_atomically(only_entry(), bad);
    EXPECT_TRUE(misses(source));
    EXPECT_FALSE(misses(source));
  }
}

TEST_F(Cache, IgnoresAPipeOrAnotherKernelInAnEntrysPlace) {
  misses(source);
  const fs::path path = only_entry();
  write_file_atomically(path, serialize({"another key", "entry", "sm_90a", {}}));
  EXPECT_TRUE(misses(source));
  fs::remove(path);
  ASSERT_EQ(mkfifo(path.c_str(), S_IRWXU), 0);
  EXPECT_TRUE(misses(source));
}

TEST(CacheRecord, SurvivesFuzzing) {
  const std::string good = serialize({"key", "entry", "target", {"image", "symbol", "log", {8}}});
  const size_t checksum = good.find('\n') + 1;
  const size_t payload = checksum + hash_of("").size();
  // CBOR's marks for long texts, arrays and maps.
  constexpr std::string_view alphabet = "\x5b\x7b\x7f\x9b\x9f\xbb\xbf\xff";
  std::mt19937 random(test::chosen_seed());
  for (int round = test::chosen_count(20'000); round > 0; --round) {
    std::string bad = test::mutated(good, alphabet, random);
    ASSERT_EQ(parse_cache_record(bad).has_value(), bad == good);
    if (bad.size() < payload) continue;
    // With the checksum mended, the damage reaches the reader behind it.
    bad.replace(checksum, payload - checksum, hash_of(bad.substr(payload)));
    ASSERT_NO_THROW(parse_cache_record(bad));
  }
}

TEST_F(Cache, DoesNotTrustWhatOthersCanWrite) {
  misses(source);
  fs::permissions(only_entry(), fs::perms::others_write, fs::perm_options::add);
  EXPECT_TRUE(misses(source));
  fs::permissions(folder, fs::perms::group_write, fs::perm_options::add);
  EXPECT_TRUE(misses(source));
  EXPECT_TRUE(misses({"other", "entry"}));
  EXPECT_EQ(cache.entries().size(), 1);
  EXPECT_TRUE(fails_with(ErrorCode::io, "chmod", [&] { compile_into(cache, compiler, source); }));
}

TEST_F(Cache, RunsWithNoFolder) {
  write_file_atomically(folder, "a file is in the way");
  EXPECT_TRUE(misses(source));
  const ScopedVariable chosen("TEGULA_CACHE_DIR", nullptr);
  const ScopedVariable xdg("XDG_CACHE_HOME", "relative");
  const ScopedVariable home("HOME", nullptr);
  EXPECT_EQ(cache_folder(), std::nullopt);
  EXPECT_TRUE(misses(source));
  const ScopedVariable new_home("HOME", "/home/a");
  EXPECT_EQ(cache_folder(), "/home/a/.cache/tegula");
}

TEST_F(Cache, RunsOnAFullDiskAndLeavesNothing) {
  const auto compile_with_ten_bytes_free = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit = {10, 10};
    setrlimit(RLIMIT_FSIZE, &limit);
    _exit(misses(source) ? 0 : 1);
  };
  EXPECT_EXIT(compile_with_ten_bytes_free(), testing::ExitedWithCode(0), "");
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(Cache, RecompilesAfterAWriterIsKilledMidway) {
  const auto die_after_ten_bytes = [&] {
    const rlimit no_core = {0, 0};
    const rlimit limit = {10, 10};
    setrlimit(RLIMIT_CORE, &no_core);
    setrlimit(RLIMIT_FSIZE, &limit);
    misses(source);
  };
  EXPECT_EXIT(die_after_ten_bytes(), testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_FALSE(fs::is_empty(folder));
  EXPECT_TRUE(misses(source));
  EXPECT_FALSE(misses(source));
}

TEST_F(Cache, UsesAReadOnlyFolderAndAddsNothing) {
  misses(source);
  constexpr auto readable = static_cast<fs::perms>(0555);
  for (const fs::path& path : {only_entry(), folder, root}) fs::permissions(path, readable);
  const auto compile_as_a_plain_user = [&] {
    // Permissions do not bind root.
    constexpr uid_t nobody = 65534;
    if (geteuid() == 0 && setuid(nobody) != 0) _exit(2);
    _exit(!misses(source) && misses({"other", "entry"}) ? 0 : 1);
  };
  EXPECT_EXIT(compile_as_a_plain_user(), testing::ExitedWithCode(0), "");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
  for (const fs::path& path : {root, folder}) fs::permissions(path, fs::perms::owner_all);
}

TEST_F(Cache, ServesSixteenProcessesAtOnce) {
  std::array<int, 2> gate = {};
  ASSERT_EQ(pipe(gate.data()), 0);
  std::array<pid_t, 16> children = {};
  for (pid_t& child : children) {
    if ((child = fork()) != 0) continue;
    close(gate[1]);
    char byte = 0;
    const bool released = read(gate[0], &byte, 1) == 0;
    _exit(released && compile_cached(compiler, source).image == source.text + "1.0" ? 0 : 1);
  }
  for (const int end : gate) close(end);
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  EXPECT_FALSE(misses(source));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(Cache, EvictsTheLeastRecentlyUsedAndWhatKilledWritersLeft) {
  const auto make_old = [](const fs::path& path) {
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(2));
  };
  misses({"a", "entry"});
  misses({"b", "entry"});
  for (const CacheEntry& entry : cache.entries()) make_old(entry.path);
  const fs::path abandoned = only_entry().string() + ".0.tmp";
  write_file_atomically(abandoned, "half");
  make_old(abandoned);
  EXPECT_FALSE(misses({"a", "entry"}));

  const DiskCache room_for_two(folder, 2 * fs::file_size(only_entry()));
  EXPECT_TRUE(compile_into(room_for_two, compiler, {"c", "entry"}));
  EXPECT_FALSE(compile_into(room_for_two, compiler, {"c", "entry"}));
  EXPECT_TRUE(cache.find(compiler, {"a", "entry"}));
  EXPECT_FALSE(cache.find(compiler, {"b", "entry"}));
  EXPECT_FALSE(fs::exists(abandoned));
}

TEST_F(Cache, ClearingSparesOtherFiles) {
  misses(source);
  write_file_atomically(folder / "tuning.json", "{}");
  write_file_atomically(folder / "mine.kernel", "");
  EXPECT_EQ(cache.clear(), 1);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 2);
}

class MemoryCache : public testing::Test {
 protected:
  KernelSource source(size_t number = 0) const {
    return {std::to_string(number), testing::UnitTest::GetInstance()->current_test_info()->name()};
  }

  ScopedVariable no_disk{"TEGULA_CACHE_DIR", "/dev/null"};
  test::IdleBackend backend;
};

TEST_F(MemoryCache, SixteenThreadsShareOneCompile) {
  std::array<std::shared_ptr<const Kernel>, 16> kernels;
  std::latch start(kernels.size());
  std::vector<std::jthread> threads;
  for (auto& kernel : kernels) {
    threads.emplace_back([&] {
      start.arrive_and_wait();
      kernel = load_cached(backend, source());
    });
  }
  threads.clear();
  EXPECT_EQ(backend.counting.compiles, 1);
  for (const auto& kernel : kernels) EXPECT_EQ(kernel, kernels[0]);
}

TEST_F(MemoryCache, DoesNotRememberAFailure) {
  backend.counting.installed = "";
  EXPECT_THROW(load_cached(backend, source()), Error);
  backend.counting.installed = "1.0";
  EXPECT_TRUE(load_cached(backend, source()));
}

TEST_F(MemoryCache, IsBoundedAndSparesWhatIsHeld) {
  const std::shared_ptr<const Kernel> held = load_cached(backend, source(0));
  const std::weak_ptr<const Kernel> dropped = load_cached(backend, source(1));
  for (size_t i = 2; i < max_kernels_in_memory + 2; ++i) {
    EXPECT_FALSE(dropped.expired());
    load_cached(backend, source(i));
  }
  EXPECT_TRUE(dropped.expired());
  EXPECT_EQ(held->resident_blocks({}), 7);
}

}  // namespace
}  // namespace tegula::runtime
