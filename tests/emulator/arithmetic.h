// CUDA's integer and floating-point intrinsics, for g++.
// There is no exp, log or pow: the libraries' versions differ between devices.
#pragma once

namespace emulator {

template <typename T>
struct Identity {
  using type = T;
};
// Keeps an argument out of template deduction.
template <typename T>
using Same = typename Identity<T>::type;

template <typename To, typename From>
To bit_cast(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// The GPU's conversions saturate.
template <typename T>
T saturate(double whole) {
  constexpr bool is_signed = T(-1) < 0;
  constexpr T most = ~0ull >> (64 - 8 * sizeof(T) + is_signed), least = ~most;
  return whole != whole ? 0 : whole >= (double)most ? most : whole <= (double)least ? least : whole;
}

}  // namespace emulator

#define BIT_CAST(name, From, To) \
  inline To name(From x) { return emulator::bit_cast<To>(x); }
BIT_CAST(__float_as_int, float, int)
BIT_CAST(__float_as_uint, float, unsigned)
BIT_CAST(__int_as_float, int, float)
BIT_CAST(__uint_as_float, unsigned, float)
BIT_CAST(__double_as_longlong, double, long long)
BIT_CAST(__longlong_as_double, long long, double)
#undef BIT_CAST
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double((long long)high << 32 | (unsigned)low);
}

#define CONVERT(real, whole, T)                                                                    \
  inline T __##real##2##whole##_rn(real x) { return emulator::saturate<T>(__builtin_rint(x)); }    \
  inline T __##real##2##whole##_rz(real x) { return emulator::saturate<T>(__builtin_trunc(x)); }   \
  inline T __##real##2##whole##_rd(real x) { return emulator::saturate<T>(__builtin_floor(x)); }   \
  inline T __##real##2##whole##_ru(real x) { return emulator::saturate<T>(__builtin_ceil(x)); }    \
  inline real __##whole##2##real##_rn(T x) { return x; }
#define UNARY(name)                                           \
  inline double name(double x) { return __builtin_##name(x); } \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline float name##f(float x) { return name(x); }
#define BINARY(name, Second)                                                      \
  inline double name(double x, Second(double) y) { return __builtin_##name(x, y); } \
  inline float name(float x, Second(float) y) { return __builtin_##name##f(x, y); } \
  inline float name##f(float x, Second(float) y) { return name(x, y); }
#define SAME(T) T
#define INT(T) int
#define REAL(real, prefix)                                            \
  CONVERT(real, int, int)                                             \
  CONVERT(real, uint, unsigned)                                       \
  CONVERT(real, ll, long long)                                        \
  CONVERT(real, ull, unsigned long long)                              \
  inline real prefix##add_rn(real x, real y) { return x + y; }        \
  inline real prefix##sub_rn(real x, real y) { return x - y; }        \
  inline real prefix##mul_rn(real x, real y) { return x * y; }        \
  inline real prefix##div_rn(real x, real y) { return x / y; }        \
  inline real prefix##rcp_rn(real x) { return 1 / x; }                \
  inline real prefix##sqrt_rn(real x) { return sqrt(x); }             \
  inline real min(real x, real y) { return fmin(x, y); }              \
  inline real max(real x, real y) { return fmax(x, y); }              \
  inline real abs(real x) { return fabs(x); }                         \
  inline long long llrint(real x) { return __double2ll_rn(x); }       \
  inline bool isnan(real x) { return __builtin_isnan(x); }            \
  inline bool isinf(real x) { return __builtin_isinf(x); }            \
  inline bool isfinite(real x) { return __builtin_isfinite(x); }      \
  inline bool signbit(real x) { return __builtin_signbit(x); }
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(round) UNARY(sqrt)
BINARY(fmin, SAME) BINARY(fmax, SAME) BINARY(copysign, SAME) BINARY(ldexp, INT) BINARY(scalbn, INT)
REAL(double, __d)
REAL(float, __f)
#undef CONVERT
#undef UNARY
#undef BINARY
#undef SAME
#undef INT
#undef REAL
inline float __double2float_rn(double x) { return x; }
inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

// As in CUDA, integers of different widths have no overload.
#define EXTREMES(Result, X, Y)                                                  \
  inline Result min(X x, Y y) { return (Result)x < (Result)y ? x : y; }         \
  inline Result max(X x, Y y) { return (Result)x > (Result)y ? x : y; }
#define INTEGER(T)                                \
  EXTREMES(T, T, T)                               \
  EXTREMES(unsigned T, unsigned T, unsigned T)    \
  EXTREMES(unsigned T, T, unsigned T)             \
  EXTREMES(unsigned T, unsigned T, T)             \
  inline T abs(T x) { return x < 0 ? -x : x; }
INTEGER(int) INTEGER(long) INTEGER(long long)
EXTREMES(double, double, float) EXTREMES(double, float, double)
#undef INTEGER
#undef EXTREMES
inline long long llabs(long long x) { return abs(x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

inline unsigned long long __brevll(unsigned long long x) {
  unsigned long long reversed = 0;
  for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

inline int __mulhi(int x, int y) { return (long long)x * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
inline long long __mul64hi(long long x, long long y) { return (__int128)x * y >> 64; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return (unsigned __int128)x * y >> 64;
}

namespace emulator {
inline unsigned long long join(unsigned low, unsigned high) {
  return (unsigned long long)high << 32 | low;
}
}  // namespace emulator

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned picked = 0;
  for (int byte = 0; byte < 4; ++byte)
    picked |= (emulator::join(low, high) >> 8 * (selector >> 4 * byte & 7) & 255) << 8 * byte;
  return picked;
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) {
  return emulator::join(low, high) << min(by, 32u) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) {
  return emulator::join(low, high) >> min(by, 32u);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return __funnelshift_lc(low, high, by % 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return __funnelshift_rc(low, high, by % 32);
}
