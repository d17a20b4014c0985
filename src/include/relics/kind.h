/* The kinds of field, and how RELICS_FIELD() tells which of them suit a struct's member. */
#ifndef RELICS_KIND_H
#define RELICS_KIND_H

#include "base.h"

/* What a field holds. Each comment gives the C type. */
typedef enum relics_kind {
    RELICS_F64,    /* double */
    RELICS_F32,    /* float */
    RELICS_I8,     /* int8_t */
    RELICS_I16,    /* int16_t */
    RELICS_I32,    /* int32_t */
    RELICS_I64,    /* int64_t */
    RELICS_U8,     /* uint8_t */
    RELICS_U16,    /* uint16_t */
    RELICS_U32,    /* uint32_t */
    RELICS_BOOL,   /* bool */
    RELICS_STRING, /* relics_string * */
    RELICS_ENTITY, /* relics_entity. The field keeps the id after that entity has died. */
    RELICS_ANY     /* relics_any */
} relics_kind;

/* The names from here on end in an underscore, and are no part of the API.
 *
 * A set of kinds is a 64-bit number with four bits for each, all set if the kind is in the set. So
 * one shift looks a kind up, which evaluates it once and is a constant if the kind is. */

/* What RELICS_FIELD() gives in place of a kind that does not suit the member. */
#define RELICS_UNSUITED_ 15

/* Gives `kind` if it is in the set `kinds`, and otherwise RELICS_UNSUITED_. */
#define RELICS_KIND_IN_(kinds, kind) (((0xFEDCBA9876543210ULL | ~(kinds)) >> 4 * ((kind)&15)) & 15)

/* The set of one kind, given without its prefix. */
#define RELICS_ONLY_(kind) (15ULL << 4 * RELICS_##kind)

/* The kinds that are integers of that size. Signs may differ, as they must for a uint64_t. */
#define RELICS_INTEGERS_(size)                                                                     \
    (((size) == 1) * (RELICS_ONLY_(I8) | RELICS_ONLY_(U8) | RELICS_ONLY_(BOOL)) |                  \
     ((size) == 2) * (RELICS_ONLY_(I16) | RELICS_ONLY_(U16)) |                                     \
     ((size) == 4) * (RELICS_ONLY_(I32) | RELICS_ONLY_(U32) | RELICS_ONLY_(ANY)) |                 \
     ((size) == 8) * (RELICS_ONLY_(I64) | RELICS_ONLY_(ENTITY)))

/* The kinds for a member whose content is not known, such as a struct: all that divide its size. */
#define RELICS_DIVIDING_(size)                                                                     \
    (RELICS_INTEGERS_(1) | ((size) % 2 == 0) * RELICS_INTEGERS_(2) |                               \
     ((size) % 4 == 0) * (RELICS_INTEGERS_(4) | RELICS_ONLY_(F32)) |                               \
     ((size) % 8 == 0) * (RELICS_INTEGERS_(8) | RELICS_ONLY_(F64)) |                               \
     ((size) % sizeof(void *) == 0) * RELICS_ONLY_(STRING))

/* The kinds for a pointer, which a script can hold as an integer. */
#define RELICS_POINTERS_ RELICS_INTEGERS_(sizeof(void *))

/* RELICS_CHECK_KIND_(type, member, kind) gives the kind for RELICS_FIELD(). An array takes the
 * kinds of its elements, and an array of integers also those of its whole size. */
#if defined(__cplusplus) && __cplusplus >= 201103L

extern "C++" {
#include <type_traits>

/* The set of the kinds that suit a member of the type `M`, whose elements are of the type `E`. */
template <typename M, typename E = typename std::remove_cv<typename std::remove_all_extents<
                          typename std::remove_reference<M>::type>::type>::type>
struct relics_suited_ {
    static constexpr unsigned long long kinds =
        std::is_same<E, double>::value     ? RELICS_ONLY_(F64)
        : std::is_same<E, float>::value    ? RELICS_ONLY_(F32)
        : std::is_floating_point<E>::value ? 0
        : std::is_integral<E>::value || std::is_enum<E>::value
            ? RELICS_INTEGERS_(sizeof(E)) | RELICS_INTEGERS_(sizeof(M))
        : std::is_pointer<E>::value
            ? RELICS_POINTERS_ |
                  std::is_convertible<relics_string *, E>::value * RELICS_ONLY_(STRING)
            : RELICS_DIVIDING_(sizeof(M));
};
}

#define RELICS_CHECK_KIND_(type, member, kind)                                                     \
    static_cast<relics_kind>(RELICS_KIND_IN_(                                                      \
        relics_suited_<decltype(static_cast<type *>(nullptr)->member)>::kinds, kind))

#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L

/* The cases of _Generic for the address of a `T`, of an array of them, or of a pointer to one. */
// clang-format off
#define RELICS_CASE_(T, kinds)                                                                     \
    T *: (kinds), const T *: (kinds), T (*)[]: (kinds), const T (*)[]: (kinds),                    \
    T **: RELICS_POINTERS_, const T **: RELICS_POINTERS_
// clang-format on

/* The same for an integer type, in a member of that size. */
#define RELICS_INTEGER_CASE_(T, size)                                                              \
    RELICS_CASE_(T, RELICS_INTEGERS_(sizeof(T)) | RELICS_INTEGERS_(size))

/* The set for a member whose address matches no case. Its value still shows a float that is
 * volatile, or a matrix of floats. */
// clang-format off
#define RELICS_SUITED_BY_VALUE_(m)                                                                 \
    _Generic((m),                                                                                  \
        double: RELICS_ONLY_(F64), double (*)[]: RELICS_ONLY_(F64),                                \
        float: RELICS_ONLY_(F32), float (*)[]: RELICS_ONLY_(F32),                                  \
        default: RELICS_DIVIDING_(sizeof(m)))
// clang-format on

/* The set of the kinds that suit the member `m`. */
#define RELICS_SUITED_(m)                                                                          \
    _Generic(&(m),                                                                                 \
        RELICS_CASE_(double, RELICS_ONLY_(F64)),                                                   \
        RELICS_CASE_(float, RELICS_ONLY_(F32)),                                                    \
        RELICS_CASE_(long double, 0ULL),                                                           \
        RELICS_INTEGER_CASE_(bool, sizeof(m)),                                                     \
        RELICS_INTEGER_CASE_(char, sizeof(m)),                                                     \
        RELICS_INTEGER_CASE_(signed char, sizeof(m)),                                              \
        RELICS_INTEGER_CASE_(unsigned char, sizeof(m)),                                            \
        RELICS_INTEGER_CASE_(short, sizeof(m)),                                                    \
        RELICS_INTEGER_CASE_(unsigned short, sizeof(m)),                                           \
        RELICS_INTEGER_CASE_(int, sizeof(m)),                                                      \
        RELICS_INTEGER_CASE_(unsigned, sizeof(m)),                                                 \
        RELICS_INTEGER_CASE_(long, sizeof(m)),                                                     \
        RELICS_INTEGER_CASE_(unsigned long, sizeof(m)),                                            \
        RELICS_INTEGER_CASE_(long long, sizeof(m)),                                                \
        RELICS_INTEGER_CASE_(unsigned long long, sizeof(m)),                                       \
        relics_string **: RELICS_POINTERS_ | RELICS_ONLY_(STRING),                                 \
        const relics_string **: RELICS_POINTERS_ | RELICS_ONLY_(STRING),                           \
        void **: RELICS_POINTERS_ | RELICS_ONLY_(STRING),                                          \
        default: RELICS_SUITED_BY_VALUE_(m))

#define RELICS_CHECK_KIND_(type, member, kind)                                                     \
    (relics_kind) RELICS_KIND_IN_(RELICS_SUITED_(((type *)0)->member), kind)

#else

/* Older dialects cannot ask for a member's type. */
#define RELICS_CHECK_KIND_(type, member, kind) kind

#endif

#endif
