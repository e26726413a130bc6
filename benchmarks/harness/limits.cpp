// Measures peak arithmetic rates and memory bandwidth. `limits THREADS NAME...` prints JSON for each.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

#include "instructions.h"

#if WITH_AMX
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace {

// Many short trials: on a shared machine, only some go undisturbed.
constexpr int trials = 20;

// Prints the best rate at which `threads` threads together do `work`, which is `amount` for each.
template <class Work>
void report(const char* name, const char* method, int threads, double amount, Work work) {
  double best = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> pool;
    for (int thread = 0; thread < threads; ++thread) pool.emplace_back(work, thread);
    for (std::thread& thread : pool) thread.join();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    best = std::max(best, threads * amount / elapsed.count());
  }
  std::printf("{\"name\": \"%s\", \"method\": \"%s\", \"rate\": %.6g}\n", name, method, best);
}

template <class Product, class... Sums>
void accumulate(long steps, Sums... sums) {
  Ints x{};
  opaque(x);
  for (long step = 0; step < steps; ++step) ((sums = Product::step(sums, x), opaque(sums)), ...);
}

// Each chain is an independent sum in a register, so that no instruction waits for the one before.
template <class Product, int... Chains>
void report_products(const char* name, int threads, std::integer_sequence<int, Chains...>) {
  constexpr long steps = 4'000'000;
  const double operations = 2.0 * Product::products * sizeof...(Chains) * steps;
  report(name, Product::method, threads, operations,
         [](int) { accumulate<Product>(steps, (void(Chains), typename Product::Sum{})...); });
}

#if WITH_AMX
// Four independent sums of 16 × 16, as for the vectors.
void report_amx(const char* name, int threads, bool int8) {
  alignas(64) static constexpr struct {
    unsigned char palette = 1, unused[15] = {};
    unsigned short bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    unsigned char rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  } shapes;
  constexpr long steps = 500'000;
  if (syscall(SYS_arch_prctl, 0x1023, 18) != 0) std::abort();  // asks for the unit's registers
  report(name, "AMX", threads, 2.0 * 16 * 16 * (int8 ? 64 : 32) * 4 * steps, [=](int) {
    _tile_loadconfig(&shapes);
    for (long step = 0; step < steps; ++step) {
      if (int8) {
        _tile_dpbusd(0, 4, 6);
        _tile_dpbusd(1, 4, 7);
        _tile_dpbusd(2, 5, 6);
        _tile_dpbusd(3, 5, 7);
      } else {
        _tile_dpbf16ps(0, 4, 6);
        _tile_dpbf16ps(1, 4, 7);
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
      }
    }
  });
}
#endif

void report_memory(int threads) {
  // Far more than any cache, read in several streams because a core's prefetchers follow several at once.
  constexpr size_t streams = 4;
  const size_t bytes = std::max((size_t{1} << 30) / threads, size_t{64} << 20);
  const size_t stream_bytes = bytes / streams / sizeof(Ints) * sizeof(Ints);
  std::vector<std::vector<char>> buffers(threads);
  report("memory", "sequential reads", threads, double(streams * stream_bytes), [&](int thread) {
    // Filled in the first trial by the thread that reads it, to lie in that thread's nearest memory.
    buffers[thread].resize(bytes, 1);
    const char* data = buffers[thread].data();
    for (size_t offset = 0; offset < stream_bytes; offset += sizeof(Ints)) {
      for (size_t stream = 0; stream < streams; ++stream) {
        Ints x;
        std::memcpy(&x, data + stream * stream_bytes + offset, sizeof x);
        opaque(x);
      }
    }
  });
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc > 2 ? std::atoi(argv[1]) : 0;
  if (threads < 1) {
    std::fputs("usage: limits THREADS {float32|bfloat16|int8|memory}...\n", stderr);
    return 2;
  }
  constexpr auto chains = std::make_integer_sequence<int, registers * 3 / 4>();
  for (int index = 2; index < argc; ++index) {
    const auto is = [&](const char* name) { return std::strcmp(argv[index], name) == 0; };
    if (is("float32")) report_products<Float32>("float32", threads, chains);
#if WITH_AMX
    if (is("bfloat16") || is("int8")) report_amx(argv[index], threads, is("int8"));
#else
    if (is("bfloat16")) report_products<Bfloat16>("bfloat16", threads, chains);
    if (is("int8")) report_products<Int8>("int8", threads, chains);
#endif
    if (is("memory")) report_memory(threads);
  }
}
