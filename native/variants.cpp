#include "variants.h"

#if REGARD_X86 && defined(_MSC_VER)
#include <intrin.h>
#elif REGARD_X86
#include <cpuid.h>
#elif REGARD_ARM && defined(__linux__)
#include <sys/auxv.h>
#endif
#if REGARD_AMX
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace regard {

extern const Kernels portable;

#if REGARD_X86
extern const Kernels avx512_amx, avx512_bf16, avx512_vnni, avx512_base, avxvnni, avx2;

namespace {

struct Cpuid {
  unsigned a = 0, b = 0, c = 0, d = 0;
};

#if defined(_MSC_VER)
Cpuid cpuid(int leaf, int subleaf) {
  int r[4];
  __cpuidex(r, leaf, subleaf);
  return {unsigned(r[0]), unsigned(r[1]), unsigned(r[2]), unsigned(r[3])};
}
uint64_t saved_registers() { return _xgetbv(0); }
#else
Cpuid cpuid(int leaf, int subleaf) {
  Cpuid r;
  __cpuid_count(leaf, subleaf, r.a, r.b, r.c, r.d);
  return r;
}
uint64_t saved_registers() {
  unsigned low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}
#endif

bool bit(unsigned word, int index) { return word >> index & 1; }

#if REGARD_AMX
// Linux saves the matrix unit's registers only for a process that has asked, and may refuse.
bool may_use_amx(const Cpuid& extended, uint64_t saved) {
  constexpr int request_permission = 0x1023, tile_data = 18;
  return bit(extended.d, 22) && bit(extended.d, 24) && bit(extended.d, 25) && (saved & 0x60000) == 0x60000 &&
         syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}
#endif

std::vector<Variant> vector_variants() {
  const Cpuid basic = cpuid(1, 0);
  if (cpuid(0, 0).a < 7 || !bit(basic.c, 27)) return {};
  const Cpuid extended = cpuid(7, 0), newer = extended.a >= 1 ? cpuid(7, 1) : Cpuid{};
  // An instruction set is usable only if the operating system also saves its registers.
  const uint64_t saved = saved_registers();
  const bool has_avx2 = (saved & 0x06) == 0x06 && bit(basic.c, 28) && bit(basic.c, 12) && bit(extended.b, 5);
  const bool emulated = REGARD_EMULATE_AVX512 && has_avx2;
  const bool has_avx512 = emulated || (has_avx2 && (saved & 0xE0) == 0xE0 && bit(extended.b, 16) &&
                                       bit(extended.b, 30) && bit(extended.b, 31));
  const bool has_vnni = emulated || bit(extended.c, 11), has_bf16 = emulated || bit(newer.a, 5);
  const bool has_avxvnni = emulated || bit(newer.a, 4);

  std::vector<Variant> found;
#if REGARD_AMX
  if (has_avx512 && has_vnni && has_bf16 && (emulated || may_use_amx(extended, saved)))
    found.push_back({"avx512-amx", &avx512_amx});
#endif
  if (has_avx512 && has_vnni && has_bf16) found.push_back({"avx512-bf16", &avx512_bf16});
  if (has_avx512 && has_vnni) found.push_back({"avx512-vnni", &avx512_vnni});
  if (has_avx2 && has_avxvnni) found.push_back({"avxvnni", &avxvnni});
  if (has_avx512) found.push_back({"avx512-base", &avx512_base});
  if (has_avx2) found.push_back({"avx2", &avx2});
  return found;
}

}  // namespace

#elif REGARD_ARM
extern const Kernels neon_dot, neon_base;

namespace {

std::vector<Variant> vector_variants() {
#if defined(__linux__)
  const bool has_dot = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#elif defined(__APPLE__)
  const bool has_dot = true;  // every Mac with an Arm processor has it
#else
  const bool has_dot = false;
#endif
  if (has_dot) return {{"neon-dot", &neon_dot}, {"neon-base", &neon_base}};
  return {{"neon-base", &neon_base}};
}

}  // namespace

#else
namespace {
std::vector<Variant> vector_variants() { return {}; }
}  // namespace
#endif

const std::vector<Variant>& variants() {
  static const std::vector<Variant> all = [] {
    std::vector<Variant> found = vector_variants();
    found.push_back({"portable", &portable});
    return found;
  }();
  return all;
}

}  // namespace regard
