#include <math.h>

#include "arithmetic.h"

static uint64_t zero_extended(int64_t value, uint32_t width)
{
    return (uint64_t)value << (64 - width) >> (64 - width);
}

static int mantissa_bits(uint32_t format)
{
    return format == NPU_BF16 ? 7 : format == 16 ? 10 : 23;
}

static int exponent_bias(uint32_t format)
{
    return format == 16 ? 15 : 127;
}

static double to_double(int64_t pattern, uint32_t format)
{
    double value;
    if (format == 64) {
        memcpy(&value, &pattern, sizeof value);
        return value;
    }
    const int digits = mantissa_bits(format), bias = exponent_bias(format);
    const int exponent = (int)(pattern >> digits) & (2 * bias + 1);
    const int64_t hidden = (int64_t)1 << digits, fraction = pattern & (hidden - 1);
    if (exponent == 2 * bias + 1) {
        value = fraction ? NAN : INFINITY;
    } else {
        value =
            ldexp((double)(fraction | (exponent ? hidden : 0)), MAX(exponent, 1) - bias - digits);
    }
    return pattern < 0 ? -value : value;
}

/* Rounds to the nearest, and ties to even. */
static int64_t from_double(double value, uint32_t format)
{
    int64_t pattern;
    if (format == 64) {
        memcpy(&pattern, &value, sizeof pattern);
        return pattern;
    }
    const int digits = mantissa_bits(format), bias = exponent_bias(format);
    const int64_t infinity = (int64_t)(2 * bias + 1) << digits;
    if (!isfinite(value)) {
        pattern = infinity | (isnan(value) ? (int64_t)1 << (digits - 1) : 0);
    } else {
        const int exponent = value == 0 ? 1 - bias : MAX(ilogb(value), 1 - bias);
        const int64_t significand = llrint(ldexp(fabs(value), digits - exponent));
        pattern = MIN(((int64_t)(exponent + bias - 1) << digits) + significand, infinity);
    }
    return signbit(value) ? pattern - ((int64_t)1 << ((format == NPU_BF16 ? 16 : format) - 1))
                          : pattern;
}

/* Bits that a double would drop leave a trace in its last one, so that rounding twice is exact. */
static int64_t from_integer(uint64_t magnitude, bool is_negative, uint32_t format)
{
    if (format != 64 && magnitude >> 53 != 0) {
        magnitude = (magnitude & ~(uint64_t)0x7FF) | (magnitude & 0x7FF ? 0x800 : 0);
    }
    return from_double(is_negative ? -(double)magnitude : (double)magnitude, format);
}

static double extreme(double a, double b, bool is_least)
{
    const bool a_is_less = a < b || (a == b && signbit(a));
    return isnan(a) || isnan(b) ? NAN : a_is_less == is_least ? a : b;
}

/* In a narrow format the product is exact. An inexact sum is made odd, so that it rounds as the
 * exact one would. */
static double fused(double a, double b, double addend, uint32_t format)
{
    const double sum = fma(a, b, addend);
    if (format == 64 || !isfinite(sum)) {
        return sum;
    }
    const double product = a * b, part = sum - product;
    const double error = (product - (sum - part)) + (addend - part);
    const bool is_odd = from_double(sum, 64) & 1;
    return error == 0 || is_odd ? sum : nextafter(sum, copysign(INFINITY, error));
}

static double reciprocal_root(double value)
{
    return 1 / sqrt(value);
}

static double (*const FUNCTIONS[])(double) = { /* clang-format off */
    [NPU_OP_EXP] = exp, [NPU_OP_EXP2] = exp2, [NPU_OP_EXPM1] = expm1, [NPU_OP_LOG] = log,
    [NPU_OP_LOG2] = log2, [NPU_OP_LOG10] = log10, [NPU_OP_LOG1P] = log1p, [NPU_OP_SQRT] = sqrt,
    [NPU_OP_RSQRT] = reciprocal_root, [NPU_OP_CBRT] = cbrt, [NPU_OP_SIN] = sin, [NPU_OP_COS] = cos,
    [NPU_OP_TAN] = tan, [NPU_OP_ASIN] = asin, [NPU_OP_ACOS] = acos, [NPU_OP_ATAN] = atan,
    [NPU_OP_SINH] = sinh, [NPU_OP_COSH] = cosh, [NPU_OP_TANH] = tanh, [NPU_OP_ASINH] = asinh,
    [NPU_OP_ACOSH] = acosh, [NPU_OP_ATANH] = atanh, [NPU_OP_ERF] = erf, [NPU_OP_ERFC] = erfc,
    [NPU_OP_FABS] = fabs, [NPU_OP_FLOOR] = floor, [NPU_OP_CEIL] = ceil, [NPU_OP_TRUNC] = trunc,
    [NPU_OP_ROUND] = round, [NPU_OP_ROUNDEVEN] = nearbyint,
}; /* clang-format on */

static int64_t compute_float(const npu_instruction *in, double a, double b, int64_t to)
{
    if (in->opcode >= NPU_OP_EXP && in->opcode <= NPU_OP_ROUNDEVEN) {
        return from_double(FUNCTIONS[in->opcode](a), in->bits);
    }
    switch (in->opcode) {
    case NPU_OP_FADD: return from_double(a + b, in->bits);
    case NPU_OP_FSUB: return from_double(a - b, in->bits);
    case NPU_OP_FMUL: return from_double(a * b, in->bits);
    case NPU_OP_FDIV: return from_double(a / b, in->bits);
    case NPU_OP_FREM: return from_double(fmod(a, b), in->bits);
    case NPU_OP_FMINNUM: return from_double(fmin(a, b), in->bits);
    case NPU_OP_FMAXNUM: return from_double(fmax(a, b), in->bits);
    case NPU_OP_FMINIMUM: return from_double(extreme(a, b, true), in->bits);
    case NPU_OP_FMAXIMUM: return from_double(extreme(a, b, false), in->bits);
    case NPU_OP_POW: return from_double(pow(a, b), in->bits);
    case NPU_OP_ATAN2: return from_double(atan2(a, b), in->bits);
    case NPU_OP_COPYSIGN: return from_double(copysign(a, b), in->bits);
    case NPU_OP_FMA: return from_double(fused(a, b, to_double(to, in->bits), in->bits), in->bits);
    default: return -(int64_t)(in->c >> (a < b ? 0 : a == b ? 1 : a > b ? 2 : 3) & 1);
    }
}

static bool convert(const npu_instruction *in, int64_t a, int64_t *result)
{
    if (in->opcode == NPU_OP_FCONVERT) {
        *result = from_double(to_double(a, in->c), in->bits);
    } else if (in->opcode == NPU_OP_SITOFP) {
        *result = from_integer(a < 0 ? 0 - (uint64_t)a : (uint64_t)a, a < 0, in->bits);
    } else if (in->opcode == NPU_OP_UITOFP) {
        *result = from_integer(zero_extended(a, in->c), false, in->bits);
    } else {
        const bool is_signed = in->opcode == NPU_OP_FPTOSI;
        const double whole = trunc(to_double(a, in->c)), end = ldexp(1, (int)in->bits - is_signed);
        if (!(whole < end && whole >= (is_signed ? -end : 0))) {
            return false;
        }
        *result = sign_extended(is_signed ? (uint64_t)(int64_t)whole : (uint64_t)whole, in->bits);
    }
    return true;
}

static uint64_t high_half(uint64_t a, uint64_t b, uint32_t width)
{
    a <<= 64 - width;
    const uint64_t a_low = a & UINT32_MAX, a_high = a >> 32, b_low = b & UINT32_MAX,
                   b_high = b >> 32;
    const uint64_t middle = a_high * b_low + (a_low * b_low >> 32);
    return a_high * b_high + (middle >> 32) + ((a_low * b_high + (middle & UINT32_MAX)) >> 32);
}

static uint64_t compute_integer(const npu_instruction *in, int64_t a, int64_t b)
{
    const uint64_t ua = zero_extended(a, in->bits), ub = zero_extended(b, in->bits);
    switch (in->opcode) {
    case NPU_OP_SHL: return ua << ub;
    case NPU_OP_SHRS: return (uint64_t)(a >> ub);
    case NPU_OP_SHRU: return ua >> ub;
    case NPU_OP_MULHIGHU: return high_half(ua, ub, in->bits);
    case NPU_OP_MULHIGHS: return high_half(ua, ub, in->bits) - (a < 0 ? ub : 0) - (b < 0 ? ua : 0);
    case NPU_OP_DIVU: return ua / ub;
    case NPU_OP_REMU: return ua % ub;
    case NPU_OP_CEILDIVU: return ua / ub + (ua % ub != 0);
    default: break;
    }
    const uint64_t quotient = b == -1 ? 0 - (uint64_t)a : (uint64_t)(a / b);
    const int64_t remainder = b == -1 ? 0 : a % b;
    switch (in->opcode) {
    case NPU_OP_REMS: return (uint64_t)remainder;
    case NPU_OP_FLOORDIV: return quotient - (remainder != 0 && (a < 0) != (b < 0));
    case NPU_OP_CEILDIV: return quotient + (remainder != 0 && (a < 0) == (b < 0));
    default: return quotient;
    }
}

bool arithmetic_compute(const npu_instruction *in, int64_t a, int64_t b, int64_t *result)
{
    const uint32_t op = in->opcode;
    const uint64_t second = zero_extended(b, in->bits);
    if (op == NPU_OP_ZEXT) {
        *result = sign_extended(zero_extended(a, in->c), in->bits);
    } else if (op >= NPU_OP_FCONVERT) {
        return convert(in, a, result);
    } else if (op >= NPU_OP_FADD) {
        *result = compute_float(in, to_double(a, in->bits), to_double(b, in->bits), *result);
    } else if (op <= NPU_OP_CEILDIVU ? second == 0 : op <= NPU_OP_SHRU && second >= in->bits) {
        return false;
    } else {
        *result = sign_extended(compute_integer(in, a, b), in->bits);
    }
    return true;
}
